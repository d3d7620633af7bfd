"""Describe an evaluation before it runs, and compute its identity."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tlbench.config import EvaluationSettings
from tlbench.evaluation.design_description import describe_training_set, list_design_notes
from tlbench.evaluation.nested import Tuner
from tlbench.evaluation.result import EvaluationMetadata, SourceMasking, describe_selection
from tlbench.methods.identity import compute_identity
from tlbench.methods.source_hashing import CORE_DIGEST
from tlbench.model_selection.protocol_resolution import ResolvedProtocol
from tlbench.model_selection.protocols import Protocol
from tlbench.model_selection.task_design import TaskDesign
from tlbench.utils.hashing import compute_digest

# These texts can change without changing a number.
_DESCRIPTIVE_FIELDS = (
    "protocol_reason",
    "standard_tasks",
    "method_summary",
    "method_citation",
    "data_description",
    "data_credit",
    "data_selection",
    "experiment_descriptions",
)


def get_search_name(settings: EvaluationSettings) -> str:
    """Return the search's name. A sampler is named by its class and a digest of its settings."""
    search = settings.search
    return search if isinstance(search, str) else f"{type(search).__name__}-{compute_identity(search).digest[:6]}"


def build_metadata(
    kind: str,
    design: TaskDesign,
    tuner: Tuner,
    data_fingerprint: str,
    details: Mapping[str, str],
    extra_input: Any = None,
) -> EvaluationMetadata:
    """Describe an evaluation. Its identity covers every field but the descriptive ones, and `extra_input`."""
    data = design.data
    settings = design.settings
    protocol = design.protocol
    pipeline = tuner.pipeline
    parts = [*pipeline.named_steps, pipeline.method]
    reference = design.get_reference(tuner.pipeline)
    descriptions = {name: data.experiment_descriptions.get(name) for name in design.task.experiments}
    metadata = EvaluationMetadata(
        kind=kind,
        method=pipeline.name,
        task=str(design.task),
        dataset=data.name,
        simulated=data.simulated,
        data_fingerprint=data_fingerprint,
        # The diagonal of a cross-decoding matrix is cross-validated, but is compared with the rest of the matrix.
        protocol=Protocol.CROSS if settings.protocol == Protocol.CROSS else protocol.name,
        group_by=protocol.unit,
        repeats=settings.repeats,
        folds=1 if protocol.name.holds_out_entire_target else settings.folds,
        inner_splits=settings.inner_splits,
        seed=settings.seed,
        search=get_search_name(settings),
        trials=settings.trial_count or None,
        preprocess=settings.preprocess,
        zscore_by=settings.zscore_by if settings.preprocess == "zscore" else None,
        permutations=settings.permutations,
        target_groups=settings.target_groups,
        folds_of=settings.folds_of,
        positive=settings.positive,
        overrides=tuner.space.describe_overrides(),
        reference=reference.name if reference else None,
        reference_fingerprint=compute_digest([reference.fingerprint, design.reference_studies])[:16]
        if reference
        else None,
        details=details,
        code_digest=tuner.identity.digest,
        core_digest=CORE_DIGEST,
        fold_digest=_compute_fold_digest(design),
        protocol_reason=protocol.reason,
        trained_on=describe_training_set(design, tuner),
        shuffle_description=design.shuffler.description if settings.permutations else "",
        notes=list_design_notes(design, tuner),
        uses_sources=bool(design.task.sources) and not pipeline.method.target_only,
        source_masking=_get_source_masking(protocol),
        standard_tasks=list(data.tasks),
        method_summary="; then ".join(part.summary for part in parts if part.summary),
        method_citation="; ".join(part.reference for part in parts if part.reference),
        data_description=data.description,
        data_credit=data.credit,
        data_selection=describe_selection(data.source_options),
        experiment_descriptions={name: text for name, text in descriptions.items() if text},
    )
    fields = {name: value for name, value in vars(metadata).items() if name not in _DESCRIPTIVE_FIELDS}
    columns = {name: column.tolist() for name, column in design.get_layout(tuner.columns).design.items()}
    return replace(metadata, identity=compute_digest([fields, columns, extra_input]))


def _get_source_masking(protocol: ResolvedProtocol) -> SourceMasking:
    if protocol.masks_all_source_subjects:
        return "all"
    return "uneven" if protocol.masked_source_subjects else "none"


def _compute_fold_digest(design: TaskDesign) -> str:
    """Hash what the folds depend on besides the settings. Stored runs with equal digests are compared."""
    fold_generator = design.fold_generator
    content = fold_generator.unit.tolist()
    if fold_generator.strata:
        content.append([fold_generator.strata.codes.tolist(), fold_generator.strata.order.tolist()])
    return compute_digest(content)

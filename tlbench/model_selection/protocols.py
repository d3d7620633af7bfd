"""The evaluation protocols, and the flags that distinguish them."""

from enum import StrEnum


class Protocol(StrEnum):
    """A rule for which rows are held out and which labels are trained on.

    A member equals its text, which is what runs store. The setting "auto" is not a member: it is resolved to one
    from the design of the data.
    """

    SUBJECT = "subject"
    """Hold out groups of the target. Their subjects keep their source labels."""
    NEW_SUBJECT = "new-subject"
    """Hold out groups of the target, and hide the source labels of their subjects."""
    CROSS = "cross"
    """Train on the sources alone, without the held-out subjects."""
    RUN = "run"
    """Hold out runs of the target. It is chosen for data with one subject or none, and cannot be requested."""
    SAMPLE = "sample"
    """Hold out a stratified fraction of the target's rows."""
    UNSUPERVISED = "unsupervised"
    """Train on the sources alone, with every subject, and hold out the entire target."""

    @property
    def uses_target_labels(self) -> bool:
        """Whether training sets include labels of the target."""
        return self not in (Protocol.CROSS, Protocol.UNSUPERVISED)

    @property
    def holds_out_entire_target(self) -> bool:
        """Whether each repeat has a single fold, whose test set is every labelled row of the target."""
        return self is Protocol.UNSUPERVISED

    @property
    def holds_out_rows(self) -> bool:
        """Whether single rows are held out, rather than groups of rows."""
        return self is Protocol.SAMPLE

    @property
    def splits_subjects(self) -> bool:
        """Whether the held-out unit may be smaller than a subject, so that intervals and tests regroup by subject."""
        return self in (Protocol.SAMPLE, Protocol.RUN, Protocol.UNSUPERVISED)

    @property
    def masks_source_subjects(self) -> bool:
        """Whether the source labels of every held-out subject are hidden, whatever the design of the data."""
        return self in (Protocol.NEW_SUBJECT, Protocol.CROSS)

    @property
    def sees_other_target_rows(self) -> bool:
        """Whether a fit sees the features of the target's rows outside the test set."""
        return self is not Protocol.CROSS


SOURCE_ONLY_PROTOCOLS = tuple(protocol for protocol in Protocol if not protocol.uses_target_labels)
"""The protocols without `uses_target_labels`, for comparison with a setting that may be "auto"."""

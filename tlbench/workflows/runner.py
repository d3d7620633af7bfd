"""Keep an executor busy with sweeps until each has finished or failed."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from tlbench.evaluation.cross_validation import WorkItem
from tlbench.evaluation.sweep_spec import RowsKey, SweepSpec
from tlbench.exceptions import ClusterError, InputError, StorageError
from tlbench.execution.executor import Executor, Outcome, WorkerLostError
from tlbench.utils.progress import Advance
from tlbench.workflows.tracked_sweep import TrackedSweep

log = logging.getLogger(__name__)

_MAX_ISOLATED_CRASHES = 2  # Consecutive ones without progress, while a sweep runs in isolation.
_LOCK_POLL_INTERVAL = 0.1  # seconds


class Runner:
    """Schedules the work items of sweeps, and retries those that are lost with a worker.

    Sweeps overlap, so that workers never idle. A lost item is resubmitted at once. A sweep that loses the same item
    twice is quarantined: it continues in isolation at the end, which tells a crashing method from its neighbours.
    """

    def __init__(self, sweeps: Sequence[TrackedSweep], executor: Executor, advance: Advance) -> None:
        self._sweeps = sweeps
        self._executor = executor
        self._advance = advance
        self._unopened = deque(sweeps)
        self._locked_elsewhere: deque[TrackedSweep] = deque()
        self._unsubmitted: deque[tuple[TrackedSweep, list[WorkItem]]] = deque()
        self._retried: set[tuple[TrackedSweep, WorkItem]] = set()
        self._quarantined: deque[TrackedSweep] = deque()
        self._isolated: TrackedSweep | None = None
        self._crash_counts: Counter[TrackedSweep] = Counter()
        self._row_handles: dict[RowsKey, Any] = {}
        self._warning_locations: set[str] = set()

    def run(self) -> None:
        """Run until every sweep has a result or a failure."""
        try:
            while self._has_work():
                self._schedule_next()
                for outcome in self._executor.collect() if len(self._executor) else ():
                    self._handle_outcome(outcome)
            for sweep in self._sweeps:
                if sweep.is_open and sweep.is_complete:  # Retry logging, as MLflow may be reachable again.
                    sweep.finish()
        finally:
            self._executor.cancel()
            for sweep in self._sweeps:
                sweep.close()

    def _has_work(self) -> bool:
        is_queued = self._unopened or self._unsubmitted or self._locked_elsewhere or self._quarantined
        return bool(is_queued) or len(self._executor) > 0

    def _schedule_next(self) -> None:
        if self._unsubmitted:
            self._submit_to_capacity()
        elif self._unopened:
            if self._executor.has_capacity(SweepSpec.queue_depth):
                sweep = self._unopened.popleft()
                if not self._try_start(sweep):
                    log.info("Another process is running %s; waiting for its result.", sweep.spec.name)
                    self._locked_elsewhere.append(sweep)
        elif len(self._executor):
            return
        elif self._quarantined:
            self._executor.wait_for_cancelled()  # Otherwise another sweep's crash could be attributed to this one.
            self._isolated = self._quarantined.popleft()
            self._enqueue_missing_items(self._isolated)
        elif self._try_start(self._locked_elsewhere[0]):
            self._locked_elsewhere.popleft()
        else:
            self._locked_elsewhere.rotate(-1)
            time.sleep(_LOCK_POLL_INTERVAL)

    def _report_progress(self, sweep: TrackedSweep, items: Iterable[WorkItem], *, was_computed: bool) -> None:
        self._advance(sweep.spec.name, sweep.spec.count_steps(items), was_computed)

    def _try_start(self, sweep: TrackedSweep) -> bool:
        if not sweep.try_open():
            return False
        self._report_progress(sweep, sweep.spec.items if sweep.finished_run else sweep.records, was_computed=False)
        if sweep.records:
            log.info(
                "Continuing %s: %d of %d parts are stored.", sweep.spec.name, len(sweep.records), len(sweep.spec.items)
            )
        if sweep.is_complete:
            sweep.finish()
        elif not sweep.finished_run:
            self._enqueue_missing_items(sweep)
        return True

    def _enqueue_missing_items(self, sweep: TrackedSweep) -> None:
        self._unsubmitted.extend((sweep, items) for items in sweep.spec.group_items(sweep.missing_items))
        self._submit_to_capacity()
        if sweep.is_open:
            with suppress(StorageError):
                sweep.start_run()

    def _submit_to_capacity(self) -> None:
        while self._unsubmitted and self._executor.has_capacity(self._unsubmitted[0][0].spec.queue_depth):
            self._submit_items(*self._unsubmitted.popleft())

    def _submit_items(self, sweep: TrackedSweep, items: Sequence[WorkItem], *, urgent: bool = False) -> None:
        spec = sweep.spec
        try:
            self._executor.submit(
                sweep, items, spec.build_work(items[0]), self._share_rows(spec, items[0]), urgent=urgent
            )
        except InputError as error:
            self._fail_sweep(sweep, items[0], error)

    def _share_rows(self, spec: SweepSpec, item: WorkItem) -> Any:
        key = spec.get_rows_key(item)
        self._row_handles = {
            cached: handle for cached, handle in self._row_handles.items() if cached.source == key.source
        }
        if key not in self._row_handles or self._executor.is_lost(self._row_handles[key]):
            self._row_handles[key] = self._executor.share_rows(spec.build_rows(item))
        return self._row_handles[key]

    def _handle_outcome(self, outcome: Outcome) -> None:
        sweep, item, value = outcome
        if not sweep.is_open:
            return
        if isinstance(value, ClusterError):
            raise value
        if isinstance(value, WorkerLostError):
            self._retry_item(sweep, item)
        elif isinstance(value, BaseException):
            self._fail_sweep(sweep, item, value)
        else:
            sweep.add_record(item, value.record)
            for location in value.warnings.keys() - self._warning_locations:
                self._warning_locations.add(location)
                log.warning("%s: %s", sweep.spec.tuner.pipeline.name, value.warnings[location])
            del self._crash_counts[sweep]
            self._report_progress(sweep, [item], was_computed=True)
            if sweep.is_complete:
                sweep.finish()

    def _retry_item(self, sweep: TrackedSweep, item: WorkItem) -> None:
        if sweep in self._quarantined:
            return
        log.info("A worker died during %s, which will be continued.", sweep.spec.name)
        if sweep is self._isolated or (sweep, item) in self._retried:
            self._quarantine_sweep(sweep, item)
        else:
            self._retried.add((sweep, item))
            self._submit_items(sweep, [item], urgent=True)  # Otherwise a crashing method would try all its items first.

    def _quarantine_sweep(self, sweep: TrackedSweep, item: WorkItem) -> None:
        self._cancel_sweep(sweep)
        if sweep is self._isolated:
            self._crash_counts[sweep] += 1
        if self._crash_counts[sweep] >= _MAX_ISOLATED_CRASHES:
            cause = "it killed its worker process each time (a crash, an exit, or too little memory)."
            self._fail_sweep(sweep, item, cause)
        else:
            self._quarantined.appendleft(sweep)  # No other quarantined sweep may run between its attempts.

    def _cancel_sweep(self, sweep: TrackedSweep) -> None:
        self._executor.cancel(sweep)
        self._unsubmitted = deque(entry for entry in self._unsubmitted if entry[0] is not sweep)

    def _fail_sweep(self, sweep: TrackedSweep, item: WorkItem, cause: object) -> None:
        self._cancel_sweep(sweep)
        self._report_progress(sweep, sweep.missing_items, was_computed=False)
        sweep.fail(item, cause)

"""Many asynchronous workers, simulated by one thread."""

from collections import deque


class Delayed:
    """With `workers` set, each update is computed `workers - 1` updates before it is applied."""

    workers = None

    def _inner_loop(self, objective):
        if self.workers is None:
            return super()._inner_loop(objective)

        def run_epoch(x, rates, size, rule):
            reads = deque(maxlen=self.workers)
            for batch, rate in zip(objective.draw_batches(len(rates), size), rates, strict=True):
                reads.append(x.copy())
                objective.step(reads[0], x, batch[None], rate[None], rule)

        return run_epoch, self.workers

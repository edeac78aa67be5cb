"""Networks of one shape that train side by side, each on its own rows, and stop together."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._engines.interface import ShardsRebuilt
from ..._model.parametrisation import Parametrisation
from ..._model.penalty_path import RowPenalties, Standing
from ..._objectives.protocols import Candidate
from ..stopping import Plateau
from .members import Member, Step
from .validation import Validation

Map = Callable[..., Iterator[Any]]

# Held-out rows score each member alone, and the members' mean gains most after one pass. So a later
# step must be ahead by this log-likelihood.
CLEAR_EVIDENCE = 4.0


class Ensemble:
    """`kept` is the members' parameters that the validation rows chose, or else their `latest`.

    If `penalty_counts`, the penalty is the user's, and is added to the validation loss. Otherwise
    the choice would fall on an early step, which that penalty has had no time to shrink.
    """

    def __init__(
        self,
        model: Parametrisation,
        members: list[Member],
        penalties: list[RowPenalties],
        plateau: Plateau,
        validation: Validation | None,
        standing: Standing,
        penalty_counts: bool,
    ) -> None:
        self.model, self.members, self.penalties = model, members, penalties
        self.plateau, self.validation, self.penalty_counts = plateau, validation, penalty_counts
        self.kept = self.latest = self._candidate()
        self.kept_standing = self.one_pass_standing = self.standing = standing
        self.one_pass: Candidate | None = None  # see `_begin_again`
        self.scores: list[float] = []
        self.objective, self.least_loss, self.finished = np.nan, np.inf, False

    def steps(self, run_all: Map) -> Iterator[Step]:
        """Yield the members' mean step, until the plateau."""
        while not self.finished:
            try:
                step = self._step(run_all)
            except ShardsRebuilt:
                for member in self.members:
                    member.restart()
                continue
            self.finished = step is None or self.plateau.reached
            if step:
                yield step

    def choose_partner(self, validation: Validation, linear: Candidate) -> None:
        """Keep the first step instead, unless the best one clearly blends better with these linear
        models.

        Where the columns do not interact, the later steps come to repeat the linear models.
        """
        if self.one_pass is None or self.one_pass is self.kept or self.penalty_counts:
            return
        first, best = (validation.judge(each, linear).loss for each in (self.one_pass, self.kept))
        if validation.evidence(best, first) < CLEAR_EVIDENCE:
            self.kept, self.kept_standing = self.one_pass, self.one_pass_standing

    def state(self) -> tuple[tuple[Any, ...], list[tuple[Any, ...]]]:
        """Return what a later fit goes on from: the standing, and each solver's own."""
        return tuple(self.kept_standing), [member.state() for member in self.members]

    def penalty(self, members: list[np.ndarray]) -> float:
        """Return the mean penalty of these members' parameters, under a penalty that is fixed."""
        penalties = self.penalties[0](members[0], self.standing)
        return sum(self.model.layout.penalty(each, penalties) for each in members) / len(members)

    def _step(self, run_all: Map) -> Step | None:
        if self.validation and self.model.previous and not self.scores:
            # Or a loop of warm fits would go on where one long fit had stopped.
            self.least_loss = self._criterion(self.kept, self.validation.judge(self.kept).loss)
        if not (steps := list(filter(None, run_all(self._advance, self.members, self.penalties)))):
            return None
        step, self.latest = Step.mean(steps), self._candidate()
        self.objective = step.objective
        if self.validation:
            self._validate(self.validation, step)
        else:
            self.plateau.record(step.objective, step.decrease)
            self.kept = self.latest
        return step

    def _advance(self, member: Member, penalty: RowPenalties) -> Step | None:
        return member.step(penalty(member.parameters, self.standing))

    def _validate(self, validation: Validation, step: Step) -> None:
        loss, score = validation.judge(self.latest)
        unexplained = loss / self.plateau.baseline if loss < self.plateau.baseline else 1.0
        self.standing = Standing(self.standing.n_steps + 1, unexplained)
        if (criterion := self._criterion(self.latest, loss)) <= self.least_loss:
            self.kept, self.kept_standing, self.least_loss = self.latest, self.standing, criterion
        self.plateau.record_validation(criterion, step.decrease)
        if self.standing.n_steps == 1 and self.model.layout.n_rare:
            self._begin_again()
        self.scores.append(score)
        step.entry["validation_loss"] = self.model.output.unit * loss

    def _begin_again(self) -> None:
        """Set aside the first step on rare columns, which has had no second look at any row.

        It has memorised nothing, and the later steps start from a stronger penalty. They would
        look like a plateau beside it, long before they overtake it.
        """
        self.one_pass, self.one_pass_standing = self.latest, self.standing
        self.plateau.reference = np.inf

    def _criterion(self, candidate: Candidate, loss: float) -> float:
        """Return what a candidate of this validation loss is chosen by."""
        return loss + self.penalty(candidate.members) if self.penalty_counts else loss

    def _candidate(self) -> Candidate:
        parameters = [member.parameters for member in self.members]
        return Candidate(self.model.inputs, self.model.layout, parameters)

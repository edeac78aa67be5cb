"""One call of a network's `fit` or `partial_fit`, from its rows to its fitted attributes."""

from collections.abc import Callable, Generator
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np

from ..._data.holdout import Holdout
from ..._engines.local import Local
from ..._estimator.shards import new_seed
from ..._model.architectures import Part, Plain, Tabular, Trained
from ..._model.layout import Layout
from ..._model.parametrisation import Model, Parametrisation
from ..._model.penalty_path import PenaltyPath, RowPenalties, Standing, fixed, prior
from ..._objectives.network.loss import SMALL_FIT_DISCOUNT
from ..._objectives.protocols import Candidate
from ..._runtime.threads import thread_count
from ..._runtime.work import thread_map
from ..._solvers.ensemble.ensemble import Ensemble
from ..._solvers.ensemble.members import Step
from ..._solvers.ensemble.validation import Validation
from ..._solvers.recovery import repeated
from ..._solvers.stopping import Plateau
from .architecture import Planner
from .methods import Method, Start
from .rows import TargetRows

# What `Fit.seen` says of the rows. `fit` forgets it, and `partial_fit` adds to it.
ROW_STATISTICS = {"weight", "origins", "spreads", "spreads_due", "means", "targets"}
# A standardised loss that exceeds a constant model's by under this does so by rounding alone.
LOSS_ROUNDING = 1e-7

# A layout works its sizes out once, so a stream's chunks share one.
_layout: Callable[..., Layout] = lru_cache(Layout)


class Fit:
    """`settings` has the estimator's parameters. `given` is the user's validation rows, and
    `groups` numbers the rows that must be held out together.

    `seen` is what earlier calls left for this one beside the `previous` network, as plain numbers
    and arrays. Its entries are replaced, and never changed in place.
    """

    def __init__(
        self,
        settings: Any,
        method: Method,
        rows: TargetRows,
        given: TargetRows | None,
        previous: Model | None,
        seen: dict[str, Any],
        rng: np.random.Generator,
        chunk: bool = False,
        groups: np.ndarray | None = None,
    ) -> None:
        self.settings, self.method, self.rows = settings, method, rows
        self.seen, self.rng = seen, rng
        self.max_steps, seed = 1 if chunk else settings.max_iter, new_seed(rng)
        automatic = settings.early_stopping == "auto"
        guarded = bool(settings.early_stopping) and not (chunk or (automatic and method.published))
        seen["weight"] = seen.get("weight", 0.0) + rows.weight
        self.n_seen = rows.n_rows * seen["weight"] / rows.weight
        # A network that has trained on every fold would leave a warm start no rows to watch.
        folds = automatic and not (given or settings.warm_start)
        planner = Planner(settings, method, rows, seen, self.n_seen, rng)
        self.architecture = planner.architecture(previous, guarded, folds)

        # Scaled outputs would undo a given alpha, and a plain network would carry each warm fit's
        # scale into the next.
        self.alpha_is_given = settings.alpha != "auto"
        carries_scale = previous and isinstance(self.architecture, Plain)
        calibrates = automatic and not (self.alpha_is_given or carries_scale)
        self.at_once, self.validation = self._divide_threads(), None
        if given or (guarded and self._hold_out(automatic, groups)):
            self.validation = Validation((given or rows).validation(rows), rows.output, calibrates)
        parts = enumerate(self.architecture.parts)
        self.ensembles = [self._ensemble(number, part, seed) for number, part in parts]
        self.reported, self.factors = self.ensembles[0], self.architecture.factors
        # The factors scale the outputs about a constant model's. Without rows to choose new ones,
        # a table's model keeps both, or each chunk's mean would shift its predictions.
        self.centre = rows.constant.outputs
        if not self.validation and isinstance(self.architecture, Tabular) and "centre" in seen:
            self.centre = rows.output.solver_outputs(seen["centre"])

    def steps(self) -> Generator[Step, None, None]:
        """Train the other ensembles, and then yield each step of the first."""
        with thread_map(self.at_once) as run_all:
            for ensemble in self.ensembles[1:]:
                for _ in islice(ensemble.steps(run_all), self.max_steps):
                    pass
            yield from islice(self.reported.steps(run_all), self.max_steps)

    def latest_attributes(self) -> dict[str, Any]:
        members = [ensemble.latest.members for ensemble in self.ensembles]
        return self._attributes(self._trained(members, self.architecture.factors))

    def final_attributes(self) -> dict[str, Any]:
        """Also bring `seen` up to date."""
        if self.validation and len(self.ensembles) > 1:
            repeated(partial(self.reported.choose_partner, self.validation, self.ensembles[1].kept))
        kept = [ensemble.kept for ensemble in self.ensembles]
        scores = score = None
        if validation := self.validation:
            self.factors, scores = repeated(partial(validation.stack, *kept)), self.reported.scores
            score = repeated(partial(validation.measure, kept, self.factors)).score
        parts = self._trained([candidate.members for candidate in kept], self.factors)
        attributes = self._attributes(parts)
        network = attributes["coefs_"], attributes["intercepts_"]
        self.seen["architecture"] = self.architecture.state(parts, network)
        self.seen["centre"] = self.rows.output.model_outputs(self.centre)
        self.seen["ensembles"] = [ensemble.state() for ensemble in self.ensembles]
        attributes["loss_"] = self.rows.output.unit * self._final_objective()
        return attributes | {"validation_scores_": scores, "best_validation_score_": score}

    def worse_than_constant(self) -> bool:
        """Tell whether the final network is, on all the training rows.

        Training cuts outlying inputs and a plain network's prediction does not, which a
        regression's loss shows.
        """
        limit = self.rows.constant.loss * (1 + self.settings.tol)
        if self.reported.objective <= limit and not self.rows.output.numeric:
            return False
        return not self._final_loss <= limit + LOSS_ROUNDING

    @cached_property
    def _final_loss(self) -> float:
        """The members give the returned network's loss far sooner than that network would."""
        parts = [
            Candidate(kept.inputs.uncut(), kept.layout, self.architecture.returned(kept.members))
            for kept in (ensemble.kept for ensemble in self.ensembles)
        ]
        return repeated(partial(self.rows.loss_of, parts, self.factors, self.centre))

    def _final_objective(self) -> float:
        """Validation rows choose an earlier step, and a blend and a scale that no step has seen."""
        if not self.validation:
            return self.reported.objective
        if not self.alpha_is_given:
            return self._final_loss
        returned = self.architecture.returned(self.reported.kept.members)
        return self._final_loss + self.reported.penalty(returned)

    def _hold_out(self, automatic: bool, groups: np.ndarray | None) -> bool:
        """A warm start holds out the same rows, which its model has not seen."""
        fraction = None if automatic else self.settings.validation_fraction
        seed = self.seen.setdefault("split", new_seed(self.rng))
        held = self.rows.hold_out(Holdout(self.architecture.n_folds, fraction, groups), seed)
        if not held and groups is not None and fraction != 0:
            raise ValueError("To hold some out, groups needs at least two groups that have weight.")
        if not held and not automatic:
            raise ValueError(
                f"validation_fraction={fraction} of {self.rows.n_rows} rows leaves none for "
                "early_stopping."
            )
        return held

    def _divide_threads(self) -> int:
        """Return how many members train at once. Apart, they see no stale weights."""
        rows, n_members = self.rows, self.architecture.n_members
        if n_members == 1 or not isinstance(rows.rows, Local):
            return 1
        part = self.architecture.parts[0]
        n_weights = n_members * part.inputs.n_frequent * max(part.hidden, default=1)
        n_threads = thread_count(rows.n_jobs, rows.n_rows * n_weights / SMALL_FIT_DISCOUNT)
        rows.member_threads = max(n_threads // n_members, 1)
        return min(n_threads, n_members)

    def _ensemble(self, number: int, part: Part, seed: int) -> Ensemble:
        rows, method, settings, output = self.rows, self.method, self.settings, self.rows.output
        sizes = len(part.inputs.frequent), len(part.inputs.rare), (*part.hidden, len(output.kept))
        layout_in = partial(_layout, *sizes, settings.activation, output.activation)
        layout = layout_in(method.dtype(rows, layout_in(np.float32).size))
        model = Parametrisation(part.inputs, layout, output, part.dtype, part.previous)
        work = rows.n_rows * layout.size / SMALL_FIT_DISCOUNT
        model.check_memory(thread_count(rows.shards.n_jobs, work))

        members, n_members = [], self.architecture.n_members
        earlier = self.seen.get("ensembles")
        standing, states = earlier[number] if earlier else ((), [()] * n_members)
        constant = rows.constant if method.standardises else None
        # A table's ramps bend already, and Newton's steps would shrink a steep start to a line.
        steep = isinstance(self.architecture, Plain) and not method.second_order
        for member, rng in enumerate(self.rng.spawn(n_members) if n_members > 1 else [self.rng]):
            seed = new_seed(rng) if n_members > 1 else seed
            parameters = model.start(member, rng, constant, steep)
            start = Start(member, parameters, states[member - n_members], seed, rng)
            members.append(method.member(rows, model, start))
        penalties = [self._penalty(model) for _ in members]
        plateau = Plateau(method.tol, settings.n_iter_no_change, rows.constant.loss)
        penalty_counts = self.alpha_is_given and settings.early_stopping == "auto"
        watching = self.validation, Standing(*standing), penalty_counts
        return Ensemble(model, members, penalties, plateau, *watching)

    def _penalty(self, model: Parametrisation) -> RowPenalties:
        rows = self.rows
        if self.alpha_is_given:
            return fixed(model.penalties(self.method.strength(rows), standardised=False))
        if self.validation and self.method.standardises:
            n_rows = rows.effective_rows * rows.n_training / rows.n_rows
            return PenaltyPath(model, n_rows, rows.constant.variance)
        # Weights that sum to less than the rows are fractions, not counts.
        return prior(model, max(self.n_seen, self.seen["weight"]))

    def _trained(self, members: list[list[np.ndarray]], factors: np.ndarray) -> list[Trained]:
        models = (ensemble.model for ensemble in self.ensembles)
        return list(map(Trained, models, members, factors.tolist()))

    @np.errstate(over="ignore", invalid="ignore")
    def _attributes(self, parts: list[Trained]) -> dict[str, Any]:
        """Return the fitted attributes that prediction needs."""
        coefs, intercepts = self.architecture.network(parts, self.centre)
        # A sum needs no copy, and hides no overflow.
        if not np.isfinite([array.sum(dtype=float) for array in coefs + intercepts]).all():
            raise ValueError(
                f"The weights overflow {coefs[0].dtype}: X is too small, or y too large, for that "
                "type."
            )
        return {
            "coefs_": coefs,
            "intercepts_": intercepts,
            "n_layers_": len(coefs) + 1,
            "n_outputs_": self.rows.output.n_outputs,
            "out_activation_": self.rows.output.activation,
        }

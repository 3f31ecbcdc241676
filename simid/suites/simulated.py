"""Trials on a simulated plant."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simid.core import registry
from simid.core.arrays import Array
from simid.core.errors import InputError, describe, suggest
from simid.models.making import new_model
from simid.models.narx import NarxModel
from simid.plants.system import System
from simid.results.trial import ERROR, PLANT_FAILED, Trial
from simid.scoring.plugins import (
    RECORDED,
    Evidence,
    Tape,
    checked_score,
    find_scores,
    recording_tapes,
)
from simid.scoring.region import Region, Truth
from simid.scoring.scorer import FRAMES, Scorer
from simid.scoring.tally import Tally
from simid.simulation.segments import GivenSamples
from simid.simulation.simulation import Simulation
from simid.suites.attempt import Attempt
from simid.suites.experiment import Entrant
from simid.suites.scenario import ScenarioSettings, build_setup, split_name
from simid.suites.trajectories import is_plugin

MAX_DEFAULT_CHECKPOINTS = 100
MAX_MARKED_SEGMENTS = 100  # up to this many, the end of each segment is a checkpoint too
PLANNING_COST = 50  # of a step under a controller that uses the model, in samples learned


class SimulatedExperiment:
    seeded = True

    def __init__(self, scenario: ScenarioSettings, system: System, folder: Path) -> None:
        self._scenario = scenario
        self._setup = setup = build_setup(scenario, system, folder)
        self._scores = find_scores(scenario.plugin_scores)
        self._region = Region(setup)
        self._checkpoints = self._place_checkpoints()
        self._last: tuple[Simulation, Tally] | None = None
        self._has_been_built = False
        self.cost = setup.steps * (PLANNING_COST if setup.control.uses_model else 1)
        segments = [*setup.segments, *setup.disturbance_segments]
        self.code = (
            system,
            setup.control.controller,
            *self._scores.values(),
            *(type(each) for each in segments if each.draws_points()),
            *(each.values for each in segments if isinstance(each, GivenSamples)),
        )
        plant = scenario.plant
        named = plant.get("gymnasium", plant.get("name")) if isinstance(plant, Mapping) else plant
        kinds = [each["kind"] for each in (*scenario.trajectory, *scenario.disturbance_trajectory)]
        self.plugins: tuple[tuple[registry.Kind, Any], ...] = (
            ("plant", named),
            ("controller", split_name(scenario.controller or "pid", "controller")[0]),
            *(("segment", kind) for kind in kinds if is_plugin(kind)),
            *(("score", score) for score in scenario.plugin_scores),
        )

    def _place_checkpoints(self) -> set[int]:
        setup, scenario = self._setup, self._scenario
        # One costs as much as learning a few hundred samples, so short runs get few.
        usual = int(np.clip(setup.steps**0.5 / 5, 1, MAX_DEFAULT_CHECKPOINTS))
        count = min(scenario.checkpoints or usual, setup.steps)
        even = (setup.steps * (index + 1) // count for index in range(count))
        ends = setup.itinerary.stop.tolist() if len(setup.segments) <= MAX_MARKED_SEGMENTS else []
        return {*even, *ends, *setup.schedule.turns, scenario.score_from} - {0}

    def describe(self) -> dict[str, Any]:
        setup, region = self._setup, self._region
        axes = [setup.layout.regressors[axis] for axis in region.picture_axes]
        output = setup.layout.measured[region.picture_output].label
        controller = split_name(self._scenario.controller, "controller")[0]
        return {
            "kind": "simulation",
            "rank_by": registry.name_of(self._scenario.rank_by),
            "description": self._scenario.description,
            "plant": registry.name_of(self.plugins[0][1]),
            "controller": registry.name_of(controller or setup.control.controller),
            "closed_loop": setup.closed_loop,
            "uses_model": setup.control.uses_model,
            "steps": setup.steps,
            "dt": None if setup.system.is_static else setup.system.dt,
            "score_from": self._scenario.score_from,
            "events": [event.model_dump() for event in setup.schedule.events],
            "channels": [signal.label for signal in setup.channels],
            "picture": {
                "axes": [{"label": s.label, "low": s.low, "high": s.high} for s in axes],
                "output": output if setup.system.is_static else f"change of {output}",
                "is_image": setup.system.is_image,
                "is_slice": len(setup.layout.regressors) > 2,
            },
        }

    def check(self, entrant: Entrant) -> None:
        model = self._new_model(entrant, seed=0)
        _ = model.begin, model.learn, model.free_run
        # Built once here, so that bad gains are refused and workers find the code compiled.
        if self._setup.control.uses_model or not self._has_been_built:
            self._start(0, model if self._setup.control.uses_model else None)
            self._last, self._has_been_built = None, True

    def _new_model(self, entrant: Entrant, seed: int) -> NarxModel:
        tables = self._setup.system.tables
        settings: dict[str, Any] = {"output_bounds": self._region.output_bounds, "seed": seed}
        for key, value in entrant.settings.items():
            if key in ("bounds", "outputs", "seed", "learner"):
                raise InputError(f"{entrant.label}: '{key}' comes from the scenario; leave it out.")
            is_table = isinstance(value, Mapping) and list(value) == ["table"]
            if is_table and value["table"] not in tables:
                hint = suggest(value["table"], tables)
                raise InputError(f"the plant has no table '{value['table']}'. {hint}")
            settings[key] = tables[value["table"]] if is_table else value
        return new_model(self._setup.layout, entrant.reference, settings)

    def run(self, seeds: Sequence[int], entrants: Sequence[Entrant]) -> Iterator[list[list[Trial]]]:
        for seed in seeds:
            yield self._run_seed(seed, entrants)
        self._last = None  # a suite may have thousands of scenarios

    def _run_seed(self, seed: int, entrants: Sequence[Entrant]) -> list[list[Trial]]:
        attempts = [Attempt(self._scenario.name, entrant.label, seed) for entrant in entrants]
        for attempt, entrant in zip(attempts, entrants, strict=True):
            with attempt.alone("at the start"):
                model = self._new_model(entrant, seed)
                attempt.scorer = Scorer(model, self._region, self._scenario.score_from)
        started = [attempt for attempt in attempts if attempt.going]
        # Where the controller ignores the model, every learner gets the samples of one simulation.
        groups = [[each] for each in started] if self._setup.control.uses_model else [started]
        with np.errstate(all="ignore"):
            for group in filter(None, groups):
                try:
                    self._run_together(seed, group)
                except (Exception, SystemExit) as error:
                    for attempt in group:
                        attempt.stop(ERROR, f"in the loop: {describe(error)}")
        return [[attempt.trial()] for attempt in attempts]

    def _start(self, seed: int, in_loop: NarxModel | None) -> tuple[Simulation, Tally]:
        """The last seed's are used again where they can be: building them outlasts a short trial."""
        if self._last:
            self._last[0].restart(seed)
            self._last[1].clear()
            return self._last
        simulation = Simulation(self._setup, seed, in_loop)
        started = simulation, Tally(self._region, simulation.record, self._scenario.score_from)
        self._last = started if simulation.can_restart else None
        return started

    def _run_together(self, seed: int, attempts: list[Attempt]) -> None:
        setup, region = self._setup, self._region
        in_loop = attempts[0].scorer.model if setup.control.uses_model else None
        simulation, tally = self._start(seed, in_loop)
        frames = self._frame_steps() if seed == 0 else set()
        truth = region.truth(parameters := setup.schedule.after(0))
        record, tapes = simulation.record, recording_tapes(setup) if self._scores else {}
        for attempt in attempts if tapes else ():
            attempt.tapes = tapes | {"predictions": Tape(setup.steps, setup.layout.measured)}
        for chunk in simulation.chunks(self._checkpoints):
            for name, tape in tapes.items():
                tape.write(chunk.start, getattr(record, RECORDED[name])[: len(chunk.X)])
            tally.add(chunk.start, chunk.X, chunk.T)
            predictions = record.predictions[: len(chunk.X)]
            is_checkpoint = chunk.stop in self._checkpoints and not simulation.failure
            changed = False
            if is_checkpoint and setup.schedule.events:
                before, parameters = parameters, setup.schedule.after(chunk.stop)
                truth, changed = region.truth(parameters), bool((before != parameters).any())
            going = [attempt for attempt in attempts if attempt.going]
            for attempt in going:
                with attempt.alone(f"steps {chunk.start} to {chunk.stop}"):
                    if not in_loop:
                        attempt.scorer.learn(chunk, predictions)
                    attempt.scorer.score_predictions(chunk, predictions)
                    if tapes:
                        attempt.tapes["predictions"].write(chunk.start, predictions)
                    if is_checkpoint:
                        attempt.scorer.checkpoint(chunk.stop, truth, changed)
                    if chunk.stop in frames:
                        attempt.scorer.take_frame(chunk.stop)
            if not going:
                break
        self._finish(attempts, simulation, tally, parameters, detailed=seed == 0)

    def _finish(
        self,
        attempts: list[Attempt],
        simulation: Simulation,
        tally: Tally,
        parameters: Array,
        detailed: bool,
    ) -> None:
        truth = self._region.truth(parameters)
        shared_scores, visited = tally.scores(truth), tally.visited(truth)
        shared_details = tally.details() | self._true_picture(parameters) if detailed else {}
        for attempt in attempts:
            scorer = attempt.scorer
            scorer.seconds += float(simulation.loop.learning_seconds)
            if simulation.failure:
                attempt.stop(PLANT_FAILED, simulation.failure)
            with attempt.alone("at the end"):
                attempt.arrays = scorer.curve() | shared_details
                if attempt.going:
                    attempt.row |= shared_scores | scorer.scores(attempt.arrays, truth, visited)
                    attempt.arrays |= scorer.details() if detailed else {}
                    attempt.row["free_run_rmse"] = scorer.free_run_rmse(parameters)
            if attempt.row["nmse_final"] is not None:
                self._add_scores(attempt, truth)

    def _add_scores(self, attempt: Attempt, truth: Truth) -> None:
        scorer, curve, row = attempt.scorer, attempt.arrays, attempt.row
        for name, score in self._scores.items():
            row[name] = None
            with attempt.alone(f"in the score {name}"):
                steps, nmse, learned = curve["steps"], curve["nmse"], scorer.predict(truth.X)
                found = copy.deepcopy((row, steps, nmse, truth.X, truth.Y, learned))
                trial = Evidence(scorer.model, *found, attempt.tapes)
                ranks = name == registry.name_of(self._scenario.rank_by)
                row[name] = checked_score(score(trial), name, ranks)

    def _frame_steps(self) -> set[int]:
        steps = sorted(self._checkpoints)
        return {*steps[:: -math.ceil(len(steps) / FRAMES)], steps[0]}

    def _true_picture(self, parameters: Array) -> dict[str, Array]:
        region, inputs = self._region, self._region.picture_inputs
        values = region.true_values(parameters, inputs.reshape(-1, inputs.shape[2]))
        picture = values[:, region.picture_output].reshape(inputs.shape[:2])
        return {"true_map": picture.astype(np.float32)}

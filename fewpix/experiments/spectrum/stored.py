"""The plan of `spectrum --source`. A few-pixel run's records suffice: no policy is loaded."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ...errors import FewpixError
from ...runs.driver import Stage
from ...runs.folder import RunFolder, unit_name
from ...runs.manifest import Manifest
from ...runs.workers import Job, Task
from ..results import Results
from .settings import Spectrum
from .units import analyse_searches


class StoredPlan:
    """One unit for each few-pixel unit of the source."""

    def __init__(self, settings: Spectrum) -> None:
        self.settings, self.source = settings, Results(str(settings.source))
        self.chosen = [c for c, key in enumerate(self.source.contestants) if key.get("access") == "black-box"]
        if self.source.folder.manifest.command == settings.command or not self.chosen:
            raise FewpixError(f"{self.source.path} holds no few-pixel searches to analyse.")

    def manifest(self) -> Manifest:
        episodes = self.source.folder.manifest.episodes
        inherited = {"source": str(self.source.path.absolute()), "episodes": episodes, "policies": []}
        return Manifest.now(
            command=self.settings.command,
            settings=self.settings.described() | inherited | {"states": max(Spectrum.states, episodes)},
            policies=self.source.policies,
            contestants=[self.source.contestants[c] for c in self.chosen],
        )

    def stages(self, folder: RunFolder) -> Iterator[Stage]:
        jobs = []
        for place in self.source.finished:
            if place.contestant in self.chosen:
                file = self.source.folder.file(unit_name(*place))
                name = unit_name(place.policy, place.episode, self.chosen.index(place.contestant))
                jobs.append(
                    Job(name, file.name, partial(self._task, file, self.source.policies[place.policy].input_shape))
                )
        yield Stage("Spectra", jobs)

    def _task(self, file: Path, shape: Sequence[int]) -> Task:
        return partial(analyse_searches, file.read_bytes(), shape, self.settings.bound)

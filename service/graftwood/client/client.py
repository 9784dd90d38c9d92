"""`Client`: a server's work as methods that take tables and wait for their results."""

import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast, overload

from graftwood.client.progress import progress_bar
from graftwood.client.results import GraftwoodWarning, Version
from graftwood.client.transport import Transport, path_of
from graftwood.errors import GraftwoodError, InputError, NotFoundError, UnavailableError

if TYPE_CHECKING:
    import polars as pl

    from graftwood.jobs.kinds.compare import CompareResult
    from graftwood.jobs.kinds.retrain import RetrainResult
    from graftwood.jobs.kinds.score import ScoreResult
    from graftwood.jobs.kinds.validate import ValidateResult
    from graftwood.log.live.outcomes import RecordedOutcomes
    from graftwood.resources import AliasJson
    from graftwood.web.api.datasets import DatasetJson
    from graftwood.web.api.jobs import JobJson
    from graftwood.web.api.predictions import Signature

Choice: TypeAlias = str | Version | Mapping[str, Any]
"""A version: `loans` for production's, `loans@3`, `loans@staging`, or a result that names one."""
Table: TypeAlias = Any
"""A pandas or Polars frame, a file's path, or a stored dataset's record or id."""
FilePath: TypeAlias = str | os.PathLike[str]
Reading: TypeAlias = Mapping[str, Any] | None
"""The options of an upload, such as `{"types": {"zip": "categorical"}}`."""
Frame = TypeVar("Frame")

FRAME_FILE = "frame.parquet"
MEANINGS = ("missing", "keep_spellings", "unreadable")
"""Reading options that say what cells mean, in any kind of file."""
NOTATION = ("decimal", "date_order")
"""Reading options that carry over only to another file of the same kind."""


class Client(Transport):
    """A Graftwood server. `url` and `key` default to GRAFTWOOD_URL and GRAFTWOOD_KEY.

    A method's further keywords are the options of its route in the API. A refusal, or a job that
    fails, raises `GraftwoodError`. `progress` turns the bars on or off, and `warn` takes the
    server's warnings in place of Python's `warnings`.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        progress: bool | None = None,
        warn: Callable[[str], None] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(url, key, **options)
        self._progress, self._warn = progress, warn or _warn_caller

    # Finding a version.

    def signature(self, model: Choice) -> "Signature":
        """A version's number, features and classes. Any key may read it."""
        name, which = _parts(model)
        query = {"version" if which.isdecimal() else "alias": which} if which else {}
        return cast("Signature", self.call("GET", path_of(name, "features"), params=query))

    def version(self, model: Choice) -> Version:
        """A version, with its options and figures."""
        return Version(self, self.call("GET", self._version_path(model)))

    def _numbered(self, model: Choice) -> tuple[str, int]:
        name, which = _parts(model)
        return name, int(which) if which.isdecimal() else self.signature(model)["version"]

    def _version_path(self, model: Choice, *parts: str) -> str:
        name, number = self._numbered(model)
        return path_of(name, "versions", number, *parts)

    # Datasets.

    def upload(
        self, data: Table, name: str | None = None, names: FilePath | None = None, **reading: Any
    ) -> "DatasetJson":
        """Store a frame or a file as a dataset. `names` is a C4.5 data file's names file."""
        with _form(data, reading | {"name": name, "names": names}) as form:
            dataset: DatasetJson = self.call("POST", "/datasets", **form)
        self._warn_of(dataset["warnings"])
        return dataset

    def _dataset(self, data: Table, name: str, reading: Reading) -> str:
        """A table's id as a dataset. A frame has no name of its own, and is given `name`."""
        if stored := _stored_id(data):
            return stored
        return self.upload(data, **{"name": None if _is_path(data) else name, **(reading or {})})[
            "id"
        ]

    def _datasets(self, model: str, data: Table, test: Table, reading: Reading) -> dict[str, str]:
        """A request's `dataset` and `test_dataset`. A test file of the same kind is read alike."""
        found = {} if data is None else {"dataset": self._dataset(data, model, reading)}
        if test is not None:
            if data is not None:
                kinds = {_suffix(data), _suffix(test)}
                is_alike = len(kinds) == 1 or kinds == {".data", ".test"}
                reading = {**reading, "types": None} if reading and is_alike else None
            found["test_dataset"] = self._dataset(test, f"{model} test", reading)
        return found

    # Jobs.

    def submit(self, path: str, body: Mapping[str, Any], label: str = "Working") -> "JobJson":
        """Start the job of any route, and wait for it."""
        job: JobJson = self.call("POST", path, content=_json(body), headers=_JSON, idempotent=True)
        return self.wait(job, label)

    def wait(self, job: "JobJson", label: str = "Working") -> "JobJson":
        """The job once it has succeeded. Ctrl-C cancels it, and a short outage is waited out."""
        path, pause = f"/jobs/{job['id']}", 0.05
        try:
            self._warn_of(job["warnings"])
            with progress_bar(label, 1, shown=self._progress) as bar:
                while job["state"] in ("queued", "running"):
                    time.sleep(pause)
                    job, pause = self.call("GET", path), min(1.2 * pause, 0.5)
                    bar.set_postfix_str("queued" if job["state"] == "queued" else "", refresh=False)
                    bar.update(job["progress"] - bar.n)
        except UnavailableError as error:
            detail = f"{error.detail} The job {job['id']} may still finish."
            raise UnavailableError(error.code, detail) from error.__cause__
        except KeyboardInterrupt:
            outcome = f"The job {job['id']} was not cancelled."
            with suppress(GraftwoodError):
                self.call("POST", f"{path}/cancel", retry=False)
                outcome = f"Cancelled the job {job['id']}."
            print(outcome, file=sys.stderr)
            raise
        if job["state"] == "succeeded":
            return job
        if failure := job["error"]:
            raise GraftwoodError(failure["code"], failure["detail"])
        raise GraftwoodError("job_cancelled", "The job was cancelled.")

    def _result(self, path: str, body: Mapping[str, Any], label: str) -> Any:
        result = self.submit(path, body, label)["result"] or {}
        self._warn_of(result.get("warnings", ()))
        return result

    def _version_made(self, job: "JobJson") -> Version:
        version = Version(self, self.call("GET", self._version_path(job["result"] or {})), job)
        self._warn_of(each for each in version.record["warnings"] if each not in job["warnings"])
        return version

    # Making versions.

    def train(
        self,
        model: str,
        data: Table,
        *,
        test: Table = None,
        reading: Reading = None,
        **request: Any,
    ) -> Version:
        """Train a new version, and measure it on any `test` table."""
        body = _named(request) | self._datasets(model, data, test, reading)
        return self._version_made(self.submit(path_of(model, "train"), body, "Training"))

    def compare(
        self,
        model: str,
        data: Table,
        *,
        test: Table = None,
        reading: Reading = None,
        **request: Any,
    ) -> "CompareResult":
        """Rank candidate trees by cross-validation, and train the best as a new version."""
        body = _named(request) | self._datasets(model, data, test, reading)
        return cast("CompareResult", self._result(path_of(model, "compare"), body, "Comparing"))

    def edit(
        self,
        model: Choice,
        edits: Sequence[Mapping[str, Any]] = (),
        *,
        data: Table = None,
        test: Table = None,
        reading: Reading = None,
        **request: Any,
    ) -> Version:
        """Change a version's tree by hand, or refit it on `data`, as a new version."""
        path = self._version_path(model, "edit")
        body = {"edits": edits, **request, **self._datasets(_parts(model)[0], data, test, reading)}
        return self._version_made(self.submit(path, body, "Editing"))

    def publish(self, model: str, estimator: Any, *, promote: str | None = None) -> Version:
        """Make a new version of a fitted Graftwood estimator, or of the best one of a search."""
        fitted = getattr(estimator, "best_estimator_", estimator)
        if not hasattr(fitted, "to_document"):
            kind = type(fitted).__name__
            raise TypeError(
                f"Only an estimator of graftwood.estimator can be published, not a {kind}. "
                "A version holds one tree, and no steps before it."
            )
        query, tree = {"promote": promote} if promote else {}, _json(fitted.to_document())
        path = path_of(model, "versions")
        return Version(self, self.call("POST", path, params=query, content=tree, headers=_JSON))

    def validate(
        self, model: Choice, data: Table = None, *, reading: Reading = None
    ) -> "ValidateResult":
        """Set a version beside other kinds of model, and measure how stable it is."""
        path = self._version_path(model, "validate")
        body = self._datasets(_parts(model)[0], data, None, reading)
        return cast("ValidateResult", self._result(path, body, "Validating"))

    def retrain(
        self,
        model: str,
        data: Table,
        *,
        test: Table = None,
        reading: Reading = None,
        **request: Any,
    ) -> "RetrainResult":
        """Train an alias's version again, and promote it if it is no worse.

        Both are measured on `test`, or on a `holdout`. The rows are read as that version's were.
        """
        alias, about = request.get("alias", "production"), self.call("GET", path_of(model))
        if alias not in about["aliases"]:
            raise InputError(
                "alias_not_found",
                f"The model {model!r} has no alias {alias!r}, so there is no version to beat. "
                "Set one with `graftwood promote`.",
            )
        number, first = about["aliases"][alias], test if _stored_id(data) else data
        if first is not None and not _stored_id(first):
            reading = self._reading_like(f"{model}@{number}", _suffix(first), reading or {})
        try:
            body = request | {"dataset": _stored_id(data)}
            body |= self._datasets(model, None if body["dataset"] else data, test, reading)
        except GraftwoodError as error:
            subject = Path(first).name if _is_path(first) else "the rows"
            detail = f"Uploading {subject} with version {number}'s types: {error}"
            raise type(error)(error.code, detail) from error.__cause__
        result: RetrainResult = self._result(path_of(model, "retrain"), body, "Retraining")
        if result["promoted"] and (canary := about["canaries"].get(alias)):
            self._warn(f"Promoting has ended the canary, which was version {canary['version']}.")
        return result

    def _reading_like(self, model: str, suffix: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """Options to read a file as a version's dataset was read. `given` overrides them."""
        version, dataset, inherited = self.version(model), None, {}
        features: list[Any] = self.signature(model)["features"]
        orders = {f["name"]: f.get("values") or "ordered" for f in features if f.get("ordered")}
        types = {f["name"]: f["type"] for f in features} | orders
        if version.dataset:
            with suppress(NotFoundError):
                dataset = self.call("GET", f"/datasets/{version.dataset}")
        if dataset:
            own, target = dataset["reading"], version.options["target"]
            is_alike = _suffix(dataset["origin"]["file_name"]) == suffix
            options = (*MEANINGS, *NOTATION) if is_alike else MEANINGS
            inherited = {option: own[option] for option in options if own.get(option)}
            if target in own["types"]:
                types[target] = own["types"][target]
            # A natural order is found afresh, so that it can place a new value.
            types |= {name: "ordered" for name in orders if own["types"].get(name) == "ordered"}
        else:
            lost = f"Version {version.version}'s dataset is not stored"
            self._warn(f"{lost}, so give any reading options again.")
        asked = given.get("types") or {}
        return {**inherited, **given, "types": types | asked if isinstance(asked, dict) else asked}

    # Using versions.

    def promote(
        self, model: Choice, version: int | None = None, alias: str = "production", **request: Any
    ) -> "AliasJson":
        """Point an alias at a version: `promote(version)`, or `promote("loans", 3)`."""
        name, which = _parts(model)
        if version is not None or which:
            request["version"] = self._numbered(model)[1] if version is None else version
        path = path_of(name, "aliases", alias)
        return cast("AliasJson", self.call("PUT", path, content=_json(request), headers=_JSON))

    def export(
        self, model: Choice, format: str, output: FilePath | None = None, **options: Any
    ) -> bytes:
        """A version as a file for another tool, which is also written to any `output`."""
        query = {"format": format} | {k: v for k, v in options.items() if v is not None}
        if isinstance(query.get("outputs"), list | tuple):
            query["outputs"] = ",".join(query["outputs"])
        if isinstance(query.get("columns"), Mapping):
            query["columns"] = _json(query["columns"])
        content = self.ask("GET", self._version_path(model, "export"), params=query).content
        if output is not None:
            Path(output).expanduser().write_bytes(content)
        return content

    @overload
    def predict(self, model: Choice, data: FilePath, **query: Any) -> "pl.DataFrame": ...
    @overload
    def predict(self, model: Choice, data: Frame, **query: Any) -> Frame: ...
    def predict(self, model: Choice, data: Any, *, reading: Reading = None, **query: Any) -> Any:
        """The answers to a frame's rows, as a frame of its kind with its index.

        A file is read on this machine, and answered as a Polars frame. One version answers every
        row, unless a canary runs: then the column `version` says which did.
        """
        from graftwood.client import frames, predicting

        name, which = _parts(model, query)
        signatures = [chosen := self.signature(f"{name}@{which}")]
        if canary := chosen.get("canary"):
            signatures.append(self.signature(f"{name}@{canary}"))
            query["alias"] = which or "production"
        if _is_path(data):
            grid, options = _read(Path(data).expanduser(), reading or {})
            self._warn_of(grid.warnings)
            rows = predicting.file_to_send(grid, options, signatures, self._warn)
        else:
            rows = predicting.frame_to_send(data, signatures, bool(query.get("strict")))
        batches = predicting.Batches(self, chosen, query, self._warn)
        with progress_bar("Predicting", rows.height, "rows", self._progress) as bar:
            return frames.like(data, batches.answer(rows, bar.update))

    def predict_batches(
        self, signature: "Signature", frames: Iterable["pl.DataFrame"], **query: Any
    ) -> Iterator["pl.DataFrame"]:
        """One version's answers to each part of a table in turn. Every column is sent as it is."""
        from graftwood.client.predicting import Batches

        return map(Batches(self, signature, query, self._warn).answer, frames)

    @overload
    def score(
        self, model: Choice, data: Table, output: FilePath, **request: Any
    ) -> "ScoreResult": ...
    @overload
    def score(self, model: Choice, data: Table, output: None = None, **request: Any) -> Any: ...
    def score(
        self,
        model: Choice,
        data: Table,
        output: FilePath | None = None,
        *,
        reading: Reading = None,
        **request: Any,
    ) -> Any:
        """Score a table in a job, and return its rows with their answers as a frame.

        With `output`, a csv, xlsx or parquet file, write them there and return the job's result.
        """
        import polars as pl

        from graftwood.client import frames, predicting

        name, which = _parts(model, request)
        wanted = list(predicting.names_in([self.signature(f"{name}@{which}")]))
        if which:
            request |= {"version": int(which)} if which.isdecimal() else {"alias": which}
        rows = frames.to_polars(data, wanted) if frames.is_pandas(data) else data
        request |= self._datasets(f"{name} to score", rows, None, reading)
        if output is None:
            request["format"] = "parquet"
        else:
            request.setdefault("format", _suffix(output)[1:])
        job = self.submit(path_of(name, "score"), request, "Scoring")
        result = cast("ScoreResult", job["result"])
        self._warn_of(result["warnings"])
        content = self.ask("GET", f"/jobs/{job['id']}/download").content
        if output is None:
            return frames.like(data, pl.read_parquet(content))
        Path(output).expanduser().write_bytes(content)
        return result

    def outcomes(
        self, model: str, data: Table, *, reading: Reading = None, **request: Any
    ) -> "RecordedOutcomes":
        """Record what came of some answers. Of a frame, only the ids and outcomes are sent."""
        path, request = path_of(model, "outcomes"), _named(request)
        if stored := _stored_id(data):
            recorded = self.call("POST", path, json=request | {"dataset": stored})
        else:
            usual, reading = self.signature(f"{model}@latest"), dict(reading or {})
            keys = ("id_column", "target", "exposure")
            wanted = [str(name) for key in keys if (name := request.get(key) or usual.get(key))]
            if not _is_path(data):
                reading.setdefault("name", f"{model} outcomes")
            with _form(data, reading | {"request": request}, wanted) as form:
                recorded = self.call("POST", path, **form)
        self._warn_of(recorded["warnings"])
        return cast("RecordedOutcomes", recorded)

    def _warn_of(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._warn(text)


_JSON = {"Content-Type": "application/json"}


def _json(value: object) -> str:
    """JSON, in which NumPy's numbers and pandas' lists of names are as good as Python's."""

    def plain(other: Any) -> Any:
        if not hasattr(other, "tolist"):
            raise TypeError(f"An option cannot be a {type(other).__name__}.")
        return other.tolist()

    return json.dumps(value, default=plain)


def _warn_caller(text: str) -> None:
    """Warn at the line of the caller's own code."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("graftwood."):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, GraftwoodWarning, stacklevel=level)


def _parts(model: Choice, options: dict[str, Any] | None = None) -> tuple[str, str]:
    """A model's name, and any number or alias. Those are also taken out of `options`."""
    text = model if isinstance(model, str) else f"{model['model']}@{model['version']}"
    name, _, which = text.partition("@")
    given = [which, *((options or {}).pop(key, None) for key in ("version", "alias"))]
    if len(chosen := [str(each) for each in given if each not in ("", None)]) > 1:
        raise InputError("invalid_option", "Give one version or one alias.")
    return name, "".join(chosen)


def _named(request: dict[str, Any]) -> dict[str, Any]:
    """The request with its columns named in text, as those of a frame are sent."""
    keys = ("target", "exposure", "id_column")
    return request | {key: str(request[key]) for key in keys if request.get(key) is not None}


def _is_path(data: Table) -> bool:
    return isinstance(data, str | os.PathLike)


def _suffix(data: Table) -> str:
    return PurePath(data if _is_path(data) else FRAME_FILE).suffix.lower()


def _stored_id(data: Table) -> str | None:
    if isinstance(data, Mapping) and "origin" in data and isinstance(data.get("id"), str):
        return str(data["id"])
    is_id = isinstance(data, str) and data.startswith("ds_") and not Path(data).suffix
    return data if is_id and not Path(data).exists() else None


def _names_file(path: Path, reading: Mapping[str, Any]) -> Path | None:
    """The names file that is given or, as in C4.5, the one beside a data file."""
    if names := reading.get("names"):
        return Path(names).expanduser()
    is_c45 = path.suffix in (".data", ".test") and not reading.get("format")
    return beside if is_c45 and (beside := path.with_suffix(".names")).is_file() else None


def _read(path: Path, reading: Mapping[str, Any]) -> Any:
    from graftwood.ingest.options import NO_LIMITS, ReadOptions
    from graftwood.ingest.read import read_grid
    from graftwood.schemas import load

    options = load(ReadOptions, {k: v for k, v in reading.items() if k != "names"})
    return read_grid(path, path.name, _names_file(path, reading), options, NO_LIMITS)


@contextmanager
def _form(
    data: Table, fields: dict[str, Any], only: Collection[str] = ()
) -> Iterator[dict[str, Any]]:
    """A table as the `data` and `files` of an upload. A frame goes as Parquet."""
    with ExitStack() as stack:
        files: dict[str, Any]
        if _is_path(data):
            path = Path(data).expanduser()
            parts = {"file": path, "names": _names_file(path, fields)}
            files = {k: (p.name, stack.enter_context(p.open("rb"))) for k, p in parts.items() if p}
        else:
            from graftwood.client.frames import declared_types, to_polars

            rows = to_polars(data, only, only=bool(only))
            if not only:
                fields["types"] = declared_types(data, rows) | (fields.get("types") or {})
            rows.write_parquet(file := stack.enter_context(TemporaryFile()))
            files = {"file": (FRAME_FILE, file)}
        form = {
            name: value if isinstance(value, str) else _json(value)
            for name, value in fields.items()
            if name != "names" and value not in (None, {})
        }
        yield {"data": form, "files": files}

"""`Client`: a server's work as methods that take tables and wait for their results."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, cast, overload

from graftwood.client.progress import progress_bar
from graftwood.client.results import GraftwoodWarning, Version, with_table
from graftwood.client.transport import Transport, path_of
from graftwood.client.uploads import (
    Table,
    digest,
    is_path,
    read_file,
    stored_id,
    suffix_of,
    to_json,
    upload_form,
)
from graftwood.errors import GraftwoodError, InputError, NotFoundError, UnavailableError

if TYPE_CHECKING:
    import polars as pl

    from graftwood.jobs.kinds.compare import CompareResult
    from graftwood.jobs.kinds.retrain import RetrainResult
    from graftwood.jobs.kinds.score import ScoreResult
    from graftwood.jobs.kinds.validate import ValidateResult
    from graftwood.log.live.outcomes import RecordedOutcomes
    from graftwood.resources import AliasJson, ModelJson
    from graftwood.web.api.datasets import DatasetJson
    from graftwood.web.api.jobs import JobJson
    from graftwood.web.api.predictions import Signature

Choice: TypeAlias = str | Version | Mapping[str, Any]
"""A version: `loans` for production's, `loans@3`, `loans@staging`, or a result that names one."""
FilePath: TypeAlias = str | os.PathLike[str]
Reading: TypeAlias = Mapping[str, Any] | None
"""The options of an upload, such as `{"types": {"zip": "categorical"}}`."""
Frame = TypeVar("Frame")

MEANINGS = ("missing", "keep_spellings", "unreadable")
"""Reading options that say what cells mean, in any kind of file."""
NOTATION = ("decimal", "date_order")
"""Reading options that carry over only to another file of the same kind."""
COLUMN_OPTIONS = ("target", "exposure", "weight", "keep_together", "groups", "protected")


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
        self._uploaded: dict[str, DatasetJson] = {}

    # Finding a version.

    def models(self) -> list["ModelJson"]:
        """Every model that the key may see, with its aliases."""
        return list(self.items("/models"))

    def versions(self, model: str) -> list[Version]:
        """Every version of a model."""
        return [Version(self, record) for record in self.items(path_of(model, "versions"))]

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
        with upload_form(data, reading | {"name": name, "names": names}) as form:
            dataset: DatasetJson = self.call("POST", "/datasets", **form)
        self._warn_of(dataset["warnings"])
        return dataset

    def _dataset(self, data: Table, name: str, reading: Reading, *, warn: bool = True) -> str:
        """A table's id as a dataset. A frame has no name of its own, and is given `name`.

        A table that this client has sent before is not stored again, since a notebook's cell is
        run many times while its options are tuned.
        """
        if stored := stored_id(data):
            return stored
        with upload_form(
            data, {"name": None if is_path(data) else name, **(reading or {})}
        ) as form:
            key = digest(form)
            dataset = self._uploaded.get(key or "")
            if dataset is None or not self._is_intact(dataset):
                dataset = cast("DatasetJson", self.call("POST", "/datasets", **form))
        if key:
            self._uploaded[key] = dataset
        self._warn_of(dataset["warnings"] if warn else ())
        return dataset["id"]

    def _is_intact(self, dataset: "DatasetJson") -> bool:
        """False if it has been deleted, or an erasure has taken rows from it."""
        try:
            return bool(self.call("GET", f"/datasets/{dataset['id']}")["rows"] == dataset["rows"])
        except NotFoundError:
            return False

    def _datasets(
        self, model: str, data: Table, test: Table, reading: Reading, needed: Collection[str]
    ) -> dict[str, str]:
        """A request's `dataset` and `test_dataset`. A test file of the same kind is read alike.

        `needed` are the columns that may be in a pandas frame's index.
        """
        data, test = (_with_index(each, needed) for each in (data, test))
        found = {} if data is None else {"dataset": self._dataset(data, model, reading)}
        if test is not None:
            if data is not None:
                kinds = {suffix_of(data), suffix_of(test)}
                is_alike = len(kinds) == 1 or kinds == {".data", ".test"}
                reading = {**reading, "types": None} if reading and is_alike else None
            found["test_dataset"] = self._dataset(test, f"{model} test", reading)
        return found

    def _columns_of(self, model: Choice, *tables: Table) -> list[str]:
        """The columns that a version was made from, if one of the tables has them in an index."""
        if not any(map(_index_names, tables)):
            return []
        features = [each["name"] for each in self.signature(model)["features"]]
        return [*features, *_columns_in(self.version(model).options)]

    # Jobs.

    def submit(self, path: str, body: Mapping[str, Any], label: str = "Working") -> "JobJson":
        """Start the job of any route, and wait for it."""
        job: JobJson = self.call(
            "POST", path, content=to_json(body), headers=_JSON, idempotent=True
        )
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
        body = _spelled_out(request)
        body |= self._datasets(model, data, test, reading, _columns_in(body))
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
        body = _spelled_out(request)
        body |= self._datasets(model, data, test, reading, _columns_in(body))
        result = self._result(path_of(model, "compare"), body, "Comparing")
        return cast("CompareResult", with_table(result, "compare"))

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
        needed, body = self._columns_of(model, data, test), {"edits": edits, **request}
        body |= self._datasets(_parts(model)[0], data, test, reading, needed)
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
        query, tree = {"promote": promote} if promote else {}, to_json(fitted.to_document())
        path = path_of(model, "versions")
        return Version(self, self.call("POST", path, params=query, content=tree, headers=_JSON))

    def validate(
        self, model: Choice, data: Table = None, *, reading: Reading = None
    ) -> "ValidateResult":
        """Set a version beside other kinds of model, and measure how stable it is."""
        path = self._version_path(model, "validate")
        body = self._datasets(_parts(model)[0], data, None, reading, self._columns_of(model, data))
        result = self._result(path, body, "Validating")
        return cast("ValidateResult", with_table(result, "validate"))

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
        number, first = about["aliases"][alias], test if stored_id(data) else data
        if first is not None and not stored_id(first):
            reading = self._reading_like(f"{model}@{number}", suffix_of(first), reading or {})
        body = _spelled_out(request) | {"dataset": stored_id(data)}
        needed = [*_columns_in(body), *self._columns_of(f"{model}@{number}", data, test)]
        try:
            body |= self._datasets(model, None if body["dataset"] else data, test, reading, needed)
        except GraftwoodError as error:
            subject = Path(first).name if is_path(first) else "the rows"
            detail = f"Uploading {subject} with version {number}'s types: {error}"
            raise type(error)(error.code, detail) from error.__cause__
        result: RetrainResult = self._result(path_of(model, "retrain"), body, "Retraining")
        if result["promoted"] and (canary := about["canaries"].get(alias)):
            self._warn(f"Promoting has ended the canary, which was version {canary['version']}.")
        return cast("RetrainResult", with_table(result, "retrain"))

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
            is_alike = suffix_of(dataset["origin"]["file_name"]) == suffix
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
        return cast("AliasJson", self.call("PUT", path, content=to_json(request), headers=_JSON))

    @overload
    def export(
        self, model: Choice, format: Literal["onnx"], output: FilePath | None = None, **options: Any
    ) -> bytes: ...
    @overload
    def export(
        self, model: Choice, format: str, output: FilePath | None = None, **options: Any
    ) -> str: ...
    def export(
        self, model: Choice, format: str, output: FilePath | None = None, **options: Any
    ) -> str | bytes:
        """A version as a file for another tool, which is also written to any `output`.

        It is text, but for ONNX. The option `class` is written `class_`.
        """
        query = {name.rstrip("_"): value for name, value in options.items() if value is not None}
        query["format"] = format
        if isinstance(query.get("outputs"), list | tuple):
            query["outputs"] = ",".join(query["outputs"])
        if isinstance(query.get("columns"), Mapping):
            query["columns"] = to_json(query["columns"])
        content = self.ask("GET", self._version_path(model, "export"), params=query).content
        if output is not None:
            Path(output).expanduser().write_bytes(content)
        return content if format == "onnx" else content.decode()

    @overload
    def predict(self, model: Choice, data: FilePath, **query: Any) -> "pl.DataFrame": ...
    @overload
    def predict(self, model: Choice, data: Frame, **query: Any) -> Frame: ...
    def predict(
        self,
        model: Choice,
        data: Any,
        *,
        reading: Reading = None,
        typed_classes: bool = True,
        **query: Any,
    ) -> Any:
        """The answers to a frame's rows, as a frame of its kind with its index.

        A file is read on this machine, and answered as a Polars frame. One version answers every
        row, unless a canary runs: then the column `version` says which did. Classes that are all
        integers, or all true or false, come as such, unless `typed_classes` is false.
        """
        from graftwood.client import frames, predicting

        name, which = _parts(model, query)
        signatures = self._signatures(name, which)
        if len(signatures) > 1:
            query["alias"] = which or "production"
        if is_path(data):
            grid, options = read_file(Path(data).expanduser(), reading or {})
            self._warn_of(grid.warnings)
            rows = predicting.file_to_send(grid, options, signatures, self._warn)
        else:
            rows = predicting.frame_to_send(data, signatures, bool(query.get("strict")))
        batches = predicting.Batches(self, signatures[0], query, self._warn)
        with progress_bar("Predicting", rows.height, "rows", self._progress) as bar:
            answers = batches.answer(rows, bar.update)
        return frames.like(data, frames.typed(answers, signatures) if typed_classes else answers)

    def _signatures(self, name: str, which: str) -> list["Signature"]:
        """Those of a version, and of any canary that shares its alias."""
        chosen = self.signature(f"{name}@{which}")
        canary = chosen.get("canary")
        return [chosen, self.signature(f"{name}@{canary}")] if canary else [chosen]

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
        typed_classes: bool = True,
        **request: Any,
    ) -> Any:
        """Score a table in a job, and return its rows with their answers as a frame.

        With `output`, a csv, xlsx or parquet file, write them there and return the job's result.
        """
        import polars as pl

        from graftwood.client import frames, predicting

        name, which = _parts(model, request)
        signatures = self._signatures(name, which)
        wanted = list(predicting.names_in(signatures))
        if which:
            request |= {"version": int(which)} if which.isdecimal() else {"alias": which}
        if output is None:
            request["format"] = "parquet"
        else:
            request.setdefault("format", suffix_of(output)[1:])
            # Found out now, since the job logs its answers and a second try would log them again.
            TemporaryFile(dir=Path(output).expanduser().parent).close()
        is_frame, rows = not (is_path(data) or stored_id(data)), data
        if is_frame and output is None:  # its other columns need not leave this machine
            data = data.collect() if isinstance(data, pl.LazyFrame) else data
            rows = predicting.frame_to_send(data, signatures, strict=False)
        elif is_frame:
            rows = _with_index(data, _index_names(data))
            rows = frames.to_polars(rows, wanted)
        # The version's own rules read the cells, so the types that the upload guesses do not count.
        reading = {"unreadable": "ignore", **(reading or {})}
        request["dataset"] = self._dataset(rows, f"{name} to score", reading, warn=not is_frame)
        job = self.submit(path_of(name, "score"), request, "Scoring")
        result = cast("ScoreResult", job["result"])
        self._warn_of(result["warnings"])
        content = self.ask("GET", f"/jobs/{job['id']}/download").content
        if output is not None:
            Path(output).expanduser().write_bytes(content)
            return result
        own, answers = frames.parted(pl.read_parquet(content))
        answers = frames.typed(answers, signatures) if typed_classes else answers
        return frames.beside(data if is_frame else own, answers)

    def outcomes(
        self, model: str, data: Table, *, reading: Reading = None, **request: Any
    ) -> "RecordedOutcomes":
        """Record what came of some answers. Of a frame, only the ids and outcomes are sent."""
        path, request = path_of(model, "outcomes"), _spelled_out(request)
        if stored := stored_id(data):
            recorded = self.call("POST", path, json=request | {"dataset": stored})
        else:
            usual, reading = self.signature(f"{model}@latest"), dict(reading or {})
            keys = ("id_column", "target", "exposure")
            wanted = [str(name) for key in keys if (name := request.get(key) or usual.get(key))]
            if not is_path(data):
                reading.setdefault("name", f"{model} outcomes")
            with upload_form(data, reading | {"request": request}, wanted) as form:
                recorded = self.call("POST", path, **form)
        self._warn_of(recorded["warnings"])
        return cast("RecordedOutcomes", recorded)

    def _warn_of(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._warn(text)


_JSON = {"Content-Type": "application/json"}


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


def _spelled_out(request: dict[str, Any]) -> dict[str, Any]:
    """The request as the API takes it: columns named in text, and `holdout=0.3` in full."""
    keys = ("target", "exposure", "weight", "keep_together", "id_column")
    named = {key: str(request[key]) for key in keys if isinstance(request.get(key), Integral)}
    if isinstance(share := request.get("holdout"), float):
        request = request | {"holdout": {"fraction": share}}
    return request | named


def _columns_in(options: Mapping[str, Any]) -> list[str]:
    """The columns that training options name."""
    given = [options.get(key) for key in COLUMN_OPTIONS]
    if isinstance(holdout := options.get("holdout"), Mapping):
        given.append(holdout.get("column"))
    lists = (each if isinstance(each, list | tuple) else [each] for each in given)
    return [name for each in lists for name in each if isinstance(name, str)]


def _index_names(data: Table) -> list[Any]:
    """The named levels of a pandas frame's index, less any that are columns too."""
    names = getattr(getattr(data, "index", None), "names", ())
    return [name for name in names if name is not None and name not in getattr(data, "columns", ())]


def _with_index(data: Table, needed: Collection[Any]) -> Table:
    """The table with the `needed` levels of its index as columns. Others would become features."""
    levels = [name for name in _index_names(data) if name in needed]
    return data.reset_index(levels) if levels else data

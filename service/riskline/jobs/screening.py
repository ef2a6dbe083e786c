"""Has a service decide on transfers, and writes what it says."""

import hashlib
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from riskline import terminal
from riskline.client import Client
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.features import FeatureSet, first_unknown, label
from riskline.domain.messages import read_coverage, transfer_message
from riskline.domain.transfers import Direction
from riskline.domain.values import plain
from riskline.files.transfers import TransferFiles
from riskline.jobs.recording import ahead
from riskline.jobs.results import Result, ResultWriter, cell
from riskline.v1 import transfer_pb2 as pb
from riskline.v1.decision_pb2 import Decision
from riskline.v1.ledger_pb2 import ScoreTransfersRequest

_CALL_ROWS = 1_000
_RESUMABLE_SECONDS = 24 * 60 * 60


class Screener:
    def __init__(
        self, client: Client, model_name: str, server: str | None, *, explain: bool, features: bool
    ) -> None:
        self._client, self._server, self._explain, self._features = (
            client,
            server,
            explain,
            features,
        )
        self._model = client.get_model(model_name, for_transfers=True)
        names = [feature.name for feature in self._model.features]
        if FeatureSet.holding(names) is None:
            raise InvalidInputError(
                f"model {self._model.name} needs {quoted(first_unknown(names))}, which "
                "transfers do not give; use riskline score with it"
            )
        more = ["exposure", "hash", "address", "rule", "list", "chain", "asset", "value_usd"]
        more += "exposure_usd", "address_exposure", "categories", "alerts", "advisory"
        more += "coverage", "traced_share"
        more += ["exposure_path"] * explain + names * features
        self._output = ResultWriter(stored=server is not None, explain=explain, more=more)
        self._id = uuid.uuid4().hex

    @contextmanager
    def resumable(self, inputs: Sequence[Path]) -> Iterator[None]:
        """Keeps the run's id until it ends well, so that a cut-off one repeats its request ids.

        Ids made from the content alone would answer a later run with stale decisions.
        """
        if self._server is None:
            yield
            return
        files = [(str(path.resolve()), path.stat().st_mtime_ns) for path in inputs]
        name = _digest(repr((self._server, self._model.version, files)).encode())
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        marker = Path(state, "riskline", f"screen-{name}")
        # Without a place to write, a second run decides anew.
        with suppress(OSError):
            if marker.exists() and time.time() - marker.stat().st_mtime < _RESUMABLE_SECONDS:
                self._id = marker.read_text() or self._id
                terminal.note(f"Resuming a run that was cut off. To decide anew, delete {marker}.")
            else:
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.write_text(self._id)
        yield
        with suppress(OSError):
            marker.unlink()

    def on_transfers(self, files: TransferFiles) -> None:
        if files.repeats:
            terminal.note(f"Rows that repeat a transfer, and get no row: {files.repeats:,}.")
        self._decide(_transfer_requests(files), files.rows - files.repeats, "transfer")

    def on_addresses(self, addresses: list[str], chain: str) -> None:
        starts = range(0, len(addresses), _CALL_ROWS)
        requests = (
            ScoreTransfersRequest(addresses=addresses[n : n + _CALL_ROWS], chain=chain)
            for n in starts
        )
        self._decide(requests, len(addresses), "address")

    def _decide(self, requests: Iterable[ScoreTransfersRequest], total: int, noun: str) -> None:
        behind = unknown = 0
        with terminal.progress() as advance:
            for request in ahead(map(self._completed, requests)):
                advance(f"Deciding on {terminal.counted(total, noun)}", self._output.rows / total)
                reply = self._client._score_transfers(request)
                for row, decision in enumerate(reply.decisions):
                    self._write(decision, reply.packed_features[row] if self._features else b"")
                    behind += decision.screening.exposure.catching_up
                    unknown += bool(request.addresses) and not decision.screening.history_length
        if unknown:
            terminal.note(f"Warning: no history is known of {terminal.counted(unknown, noun)}.")
        if behind:
            terminal.note(f"Warning: exposure was still catching up for {behind:,} of these.")
        self._output.finish("Screened", noun)

    def _completed(self, request: ScoreTransfersRequest) -> ScoreTransfersRequest:
        request.model, request.explain = self._model.name, self._explain
        request.with_features = self._features
        request.request_id = f"{self._id}-{_digest(request.SerializeToString(deterministic=True))}"
        return request

    def _write(self, decision: Decision, packed_features: bytes) -> None:
        screening, routing = decision.screening, decision.routing
        is_known = screening.coverage.history != pb.HISTORY_MISSING
        more: list[float | str] = [
            screening.exposure.share if is_known else "",
            screening.transfer.hash,
            screening.address,
        ]
        asset = screening.value.symbol or _unknown_token(screening.transfer.asset)
        more += routing.rule, routing.list, screening.chain, asset, screening.value.usd
        exposure = screening.exposure
        categories = " ".join(f"{own.category}={own.share:.6g}" for own in exposure.categories)
        more += (exposure.usd, exposure.address_share) if is_known else ("", "")
        more += categories, "; ".join(routing.alerts)
        more.append("true" if screening.advisory else "false")
        covered = read_coverage(screening.coverage)
        more += covered.history.lower(), "" if covered.traced is None else covered.traced
        more += [_path(screening.exposure)] * self._explain
        self._output.write(
            decision.transaction_id,
            Result.of(decision, label),
            [*map(cell, more), *map(str, np.frombuffer(packed_features, "<f4"))],
        )


def _transfer_requests(files: TransferFiles) -> Iterator[ScoreTransfersRequest]:
    request = ScoreTransfersRequest()
    for batch in files.batches():
        for transfer, customer, direction, usd, repeated in zip(*batch, strict=True):
            if repeated:
                continue
            message = transfer_message(transfer)
            message.subject_id = customer
            message.value_usd = plain(usd)
            message.direction = pb.Direction.Value(f"DIRECTION_{direction or Direction.DEPOSIT}")
            request.transfers.append(message)
            if len(request.transfers) == _CALL_ROWS:
                yield request
                request = ScoreTransfersRequest()
    if request.transfers:
        yield request


def _unknown_token(asset: str) -> str:
    """One that was named by a symbol must not pass for the asset with that symbol."""
    return asset if not asset or len(asset) > 32 else f"unknown {asset}"


def _path(exposure: pb.Exposure) -> str:
    addresses = [hop.sender for hop in exposure.path[:1]]
    for hop in exposure.path:
        if hop.sender != addresses[-1]:
            addresses += "...", hop.sender
        addresses.append(hop.recipient or hop.created_contract)
    return " > ".join(addresses)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]

"""Turns records into protobuf messages."""

import functools
import struct
from datetime import date

from google.protobuf.timestamp_pb2 import Timestamp

from riskline.bundle.folder import CARD
from riskline.domain import ids
from riskline.domain.assets import Asset, coin
from riskline.domain.batches import NO_DETAILS, Decisions, Details, code_of, route_and_causes
from riskline.domain.cases import Case, Event, LateLabel, Verdict
from riskline.domain.coverage import Coverage, History
from riskline.domain.decisions import Decision, Exposure, Inputs, Provenance, Versions
from riskline.domain.messages import fill_transfer
from riskline.domain.policy import Listing, ListKind
from riskline.domain.transfers import Direction
from riskline.domain.values import Value, plain, tainted_usd
from riskline.models.model import Model
from riskline.store.log import cursors
from riskline.v1 import case_pb2, decision_pb2, ledger_pb2, models_pb2, policy_pb2, transfer_pb2

LIST_KINDS = {kind: policy_pb2.ListKind.Value(f"LIST_KIND_{kind}") for kind in ListKind}
_DIRECTIONS = {way: transfer_pb2.Direction.Value(f"DIRECTION_{way}") for way in Direction}
_HISTORIES = {own: transfer_pb2.History.Value(f"HISTORY_{own}") for own in History}
# A decision: field 1, its id of 36 characters, and then the rest.
_ROW = b"\x0a\x24%b%05x%b%b%b%b%b"
# Fields 3 to 6, each a tag and a double.
_NUMBERS = struct.Struct("<BdBdBdBd").pack


def decisions(made: Decisions) -> bytes:
    """Field 1 of every scoring reply, encoded. A message for each row would cost twice as much."""
    shared = _shared_fields(made.stamp.moment, made.provenance, made.versions)
    calibrated = _calibrated_fields(made) if made.details else {}
    prefix, details, case_ids = made.stamp.prefix.encode(), made.details, made.case_ids
    rows = zip(
        made.transaction_ids, made.subject_ids, made.numbers.tolist(), made.codes, strict=True
    )
    parts: list[bytes] = []
    for row, (name, subject, (mean, unmoved, information, percentile), code) in enumerate(rows):
        text = name.encode()
        numbers = _NUMBERS(0x19, mean, 0x21, unmoved, 0x29, information, 0x31, percentile)
        common = calibrated.get(row, shared)
        one = _ROW % (prefix, row, _head(2, len(text)), text, numbers, _route_fields(code), common)
        if subject:
            one += _head(13, len(text := subject.encode())) + text
        if row in details or row in case_ids:
            message = decision_pb2.Decision()
            if row in case_ids:
                message.case_id = case_ids[row]
            _add_details(message, details.get(row, NO_DETAILS))
            # Readers merge the fields of a message that comes in pieces.
            one += message.SerializeToString()
        parts += _head(1, len(one)), one
    return b"".join(parts)


def decision(record: Decision) -> decision_pb2.Decision:
    score = record.score
    message = decision_pb2.Decision(
        id=record.id,
        transaction_id=record.transaction_id,
        illicit_probability=score.illicit_probability,
        unperturbed_probability=score.unperturbed_probability,
        mutual_information=score.mutual_information,
        mutual_information_percentile=score.mutual_information_percentile,
        subject_id=record.subject_id,
        case_id=record.case_id or "",
    )
    provenance = record.provenance._replace(thresholds=record.thresholds)
    shared = _shared_fields(record.create_time, provenance, record.versions)
    message.MergeFromString(shared + _route_fields(code_of(score)))
    found = record.lineage, record.screening, record.grounds, score.reasons, score.sweep
    _add_details(message, Details(None, None, (), False, *found))
    return message


def screened(made: Decisions, with_features: bool) -> bytes:
    features = (row.tobytes() for row in made.features.astype("<f4")) if with_features else ()
    rest = ledger_pb2.ScoreTransfersResponse(packed_features=features)
    return decisions(made) + rest.SerializeToString()


def _add_details(message: decision_pb2.Decision, details: Details) -> None:
    if details.sweep:
        message.sweep.extend(details.sweep)
        add = message.reasons.add
        for name, push, value, low, high in details.reasons:
            add(feature=name, contribution=push, value=value, typical_low=low, typical_high=high)
    if lineage := details.lineage:
        message.lineage.mode = decision_pb2.GraphMode.Value(f"GRAPH_MODE_{lineage.mode}")
        message.lineage.unknown_parent_ids.extend(lineage.unknown_parent_ids)
        message.lineage.cone_capped = lineage.cone_capped
        message.lineage.cited_decision_ids.extend(lineage.cited_decision_ids)
    if (grounds := details.grounds) and (grounds.rule or grounds.list_name or grounds.alerts):
        message.routing.alerts.extend(grounds.alerts)
        message.routing.rule, message.routing.list = grounds.rule, grounds.deciding_list
    if known := details.screening:
        own = message.screening
        own.address, own.history_length = known.address, known.history_length
        own.chain = known.chain
        if known.advisory:
            own.advisory = True
        if known.looks_like:
            own.looks_like = known.looks_like
        _fill_exposure(own.exposure, known.exposure, known.value)
        _fill_coverage(own.coverage, known.coverage)
        if known.transfer:
            fill_transfer(own.transfer, known.transfer).direction = _DIRECTIONS[known.direction]
        if known.value:
            _fill_value(own.value, known.value)


def _fill_coverage(message: transfer_pb2.Coverage, record: Coverage | None) -> None:
    message.history = _HISTORIES[record.history if record else History.GIVEN]
    if record:
        message.addresses, message.waits_for = record.addresses, record.waits_for
        if record.traced is not None:
            message.traced_share, message.hub_share = record.traced, record.at_hubs


def _fill_value(message: transfer_pb2.Value, record: Value) -> None:
    message.symbol = record.symbol
    message.units = plain(record.units)
    message.usd = plain(record.usd)
    if record.price_date:
        message.price_date = record.price_date.isoformat()


def exposure(record: Exposure) -> transfer_pb2.Exposure:
    return _fill_exposure(transfer_pb2.Exposure(), record, None)


def _fill_exposure(
    message: transfer_pb2.Exposure, record: Exposure, value: Value | None
) -> transfer_pb2.Exposure:
    message.catching_up = record.catching_up
    if value:
        message.usd = plain(tainted_usd(record.share, value))
    if record.share or record.address_share:
        message.share, message.hops = record.share, record.hops
        message.address_share = record.address_share
        for hop in record.path:
            fill_transfer(message.path.add(), hop)
    for category, share, path, hops in record.categories:
        usd = plain(tainted_usd(share, value))
        own = message.categories.add(category=category, share=share, usd=usd, hops=hops)
        for hop in path:
            fill_transfer(own.path.add(), hop)
    for category, dollars in record.paid:
        message.paid.add(category=category, usd=plain(dollars))
    return message


def asset(record: Asset, latest_price_date: date | None = None) -> ledger_pb2.Asset:
    return ledger_pb2.Asset(
        chain=record.chain,
        contract="" if record.id == coin(record.chain).id else record.id,
        symbol=record.symbol,
        decimals=record.decimals,
        peg_usd=plain(record.peg),
        priced_as=record.priced_as,
        latest_price_date=latest_price_date.isoformat() if latest_price_date else "",
    )


def listing(record: Listing) -> policy_pb2.Listing:
    return policy_pb2.Listing(
        list=record.list,
        kind=LIST_KINDS[record.kind],
        reason=record.reason,
        category=record.category,
        name=record.name,
    )


def transaction(inputs: Inputs) -> decision_pb2.Transaction:
    stored = inputs.transaction
    return decision_pb2.Transaction(
        id=stored.id,
        features=inputs.features,
        subject_id=stored.subject_id,
        event_time=timestamp(stored.event_time),
        attributes=stored.attributes,
        parent_ids=stored.parent_ids,
        request_review=stored.request_review,
    )


def case(record: Case) -> case_pb2.Case:
    message = case_pb2.Case(
        id=record.id,
        transaction_id=record.decision.transaction_id,
        state=case_pb2.CaseState.Value(f"CASE_STATE_{record.state}"),
        decision=decision(record.decision),
        create_time=timestamp(record.create_time),
        priority=case_pb2.Priority.Value(f"PRIORITY_{record.priority.name}"),
        audit=record.audit,
        due_time=timestamp(record.due_time),
        revision=record.revision,
        worst_decision=decision(record.worst) if record.worst else None,
        reopener=record.reopener,
    )
    if lease := record.lease_at(ids.now()):
        expiry = timestamp(lease.expire_time)
        message.lease.CopyFrom(case_pb2.Lease(id=lease.id, holder=lease.holder, expire_time=expiry))
    if resolution := record.resolution:
        message.MergeFrom(
            case_pb2.Case(
                verdict=verdict(resolution.verdict),
                reviewer=resolution.reviewer,
                note=resolution.note,
                approver=resolution.approver,
                resolve_time=timestamp(resolution.resolve_time),
            )
        )
    return message


def event(record: Event) -> case_pb2.Event:
    return case_pb2.Event(
        kind=case_pb2.EventKind.Value(f"EVENT_KIND_{record.kind}"),
        create_time=timestamp(record.create_time),
        actor=record.actor,
        decision_id=record.decision_id,
        verdict=verdict(record.verdict),
        note=record.note,
        cursor=cursors.of(record),
        case_id=record.case_id,
        transaction_id=record.transaction_id,
        model=record.model,
        covered_decision_ids=record.covered_ids,
    )


def late_label(record: LateLabel | None) -> case_pb2.Event | None:
    return record and case_pb2.Event(
        kind=case_pb2.EVENT_KIND_LABEL_ADDED,
        create_time=timestamp(record.create_time),
        actor=record.actor,
        verdict=verdict(record.verdict),
        note=record.note,
    )


def verdict(given: Verdict | None) -> case_pb2.Verdict.ValueType:
    return case_pb2.Verdict.Value(f"VERDICT_{given or 'UNSPECIFIED'}")


def model(model: Model) -> models_pb2.Model:
    schema, sweep = model.schema, model.bundle.manifest.sweep
    online = model.online_thresholds
    return models_pb2.Model(
        name=model.name,
        version=model.bundle.version,
        schema_id=schema.id,
        features=[models_pb2.Feature(name=item.name, fill=item.fill) for item in schema.features],
        thresholds=decision_pb2.Thresholds(**vars(model.thresholds)),
        online_thresholds=decision_pb2.Thresholds(**vars(online)) if online else None,
        eps_max=sweep.eps_max,
        sweep_steps=sweep.steps,
        engine=model.runtime,
        device=model.device,
        model_card=model.bundle.files[CARD].decode(),
        id_column=schema.id_column,
        unused_columns=schema.unused_columns,
    )


def _calibrated_fields(made: Decisions) -> dict[int, bytes]:
    """For the rows on chains that have thresholds of their own."""
    return {
        row: _shared_fields(
            made.stamp.moment, made.provenance._replace(thresholds=thresholds), made.versions
        )
        for row, own in made.details.items()
        if own.screening and (thresholds := own.screening.calibrated)
    }


def _shared_fields(moment: int, provenance: Provenance, versions: Versions) -> bytes:
    """What all the decisions of one call have in common, encoded once."""
    message = decision_pb2.Decision()
    time = message.create_time
    time.seconds, time.nanos = moment // 10**6, moment % 10**6 * 1000
    return _provenance_fields(provenance, versions) + message.SerializeToString()


@functools.lru_cache(maxsize=32)
def _provenance_fields(provenance: Provenance, versions: Versions) -> bytes:
    routing = decision_pb2.Routing(policy_version=versions.policy, lists_version=versions.lists)
    return decision_pb2.Decision(
        model=provenance.model,
        model_version=provenance.model_version,
        thresholds=decision_pb2.Thresholds(**vars(provenance.thresholds)),
        routing=routing if any(versions) else None,
    ).SerializeToString()


@functools.cache
def _route_fields(code: int) -> bytes:
    route, causes = route_and_causes(code)
    named = [decision_pb2.Cause.Value(f"CAUSE_{cause}") for cause in causes]
    taken = decision_pb2.Route.Value(f"ROUTE_{route}")
    return decision_pb2.Decision(route=taken, causes=named).SerializeToString()


@functools.lru_cache(maxsize=4096)
def _head(field: int, size: int) -> bytes:
    """What goes before a string or a message in a field up to 15: its tag, and its size."""
    head = bytearray([field << 3 | 2])
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def timestamp(moment: int | None) -> Timestamp | None:
    if moment is None:
        return None
    seconds, microseconds = divmod(moment, 10**6)
    return Timestamp(seconds=seconds, nanos=microseconds * 1000)

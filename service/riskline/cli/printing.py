"""The API's messages, for a terminal or for other programs."""

import csv
import json
import sys
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from riskline.domain.features import label
from riskline.domain.messages import read_coverage, read_transfer
from riskline.domain.values import Value, written_amount
from riskline.files.spreadsheet import as_text
from riskline.terminal import counted, inert, print_table
from riskline.v1.case_pb2 import Case, CaseState, Event, EventKind, Priority, Verdict
from riskline.v1.decision_pb2 import Cause, Decision, Route
from riskline.v1.ledger_pb2 import GetAddressResponse
from riskline.v1.policy_pb2 import ListKind
from riskline.v1.review_pb2 import GetCaseResponse, ModelOverview, Rate
from riskline.v1.transfer_pb2 import Exposure, Screening

_THEN = "as they stood then"


def print_json(message: Message) -> None:
    fields = MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    print(json.dumps(fields))


def print_queue(cases: list[Case]) -> None:
    facts = [_facts(case) for case in cases]
    shown = ["case", "transaction", "probability", "MI percentile", "priority", "due (UTC)"]
    shown += [name for name in ("holder", "verdict", "causes") if any(f[name] for f in facts)]
    print_table(shown, ([fact[name] for name in shown] for fact in facts))


def write_csv(cases: Iterable[Case]) -> None:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(_facts(Case()))
    writer.writerows(map(as_text, _facts(case).values()) for case in cases)


def print_case(found: GetCaseResponse) -> None:
    """Its inputs and reasons are those of its worst decision."""
    print(inert(found.why), end="\n\n")
    decision = lead(found.case)
    inputs = {own.decision.id: own.transaction for own in found.decisions}
    transaction = inputs.get(decision.id, found.transaction)
    heading, *facts = _facts(found.case).items()
    facts.append(("parents", ", ".join(transaction.parent_ids)))
    print_table(list(heading), (fact for fact in facts if fact[1]))
    if len(found.decisions) > 1:
        print_decisions([own.decision for own in found.decisions])
    print_grounds(decision, "as they stand today" if found.case.HasField("today") else _THEN)
    _print_surroundings(found)
    print_late_labels({own.decision.id: own.late_label for own in found.decisions})
    if transaction.attributes:
        print_table(["attribute", "value"], sorted(transaction.attributes.items()))
    print_table(
        ["reason", "toward illicit", "value", "typical"],
        (
            [
                r.feature,
                f"{r.contribution:+.2f}",
                f"{r.value:.6g}",
                f"{r.typical_low:.4g} to {r.typical_high:.4g}",
            ]
            for r in decision.reasons
        ),
    )
    features = sorted(transaction.features.items())
    print_table(["feature", "value"], ([name, f"{value:.6g}"] for name, value in features))
    print_table(
        ["time (UTC)", "event", "actor", "verdict", "note"],
        (
            [
                clock(e.create_time),
                words(EventKind, e.kind),
                e.actor,
                words(Verdict, e.verdict),
                e.note,
            ]
            for e in found.history
        ),
    )


def _print_surroundings(found: GetCaseResponse) -> None:
    hits = [
        [
            f"{hit.party} {hit.id}",
            f"{words(ListKind, hit.listing.kind)} list {hit.listing.list}"
            + " (removed)" * hit.removed,
            hit.listing.name,
            hit.listing.reason,
        ]
        for hit in found.hits
    ]
    exposures = [
        [own.symbol, f"{own.today.share:.1%}", "; ".join(map(" ".join, _exposure_facts(own.today)))]
        for own in found.exposures
    ]
    related = [
        [
            own.case.id or "late label",
            words(Verdict, own.case.verdict or own.late_label.verdict) or "none yet",
            own.subject_id + f", through {own.through}" * bool(own.through),
            own.case.note or own.late_label.note,
        ]
        for own in found.related
    ]
    for headers, rows in (
        (["listed", "on", "name", "reason"], hits),
        (["its address today, in", "denied", "by category"], exposures),
        (["other case", "verdict", "of", "note"], related),
    ):
        if rows:
            print_table(headers, rows)
    if found.denial_outdated:
        print("Its address is still denied from this case; see riskline review deny --remove.\n")


def address_rows(known: GetAddressResponse) -> list[list[str]]:
    exposure = known.exposure
    return [
        ["chain", known.chain],
        [
            "exposure, in all assets",
            f"{exposure.address_share:.1%}" + " (still catching up)" * exposure.catching_up,
        ],
        ["exposure, in its coin", f"{exposure.share:.1%}"],
        *_exposure_facts(exposure),
        *([f"{words(ListKind, on.kind)} list {on.list}", on.reason] for on in known.listings),
    ]


def _exposure_facts(exposure: Exposure) -> list[list[str]]:
    return [
        *(
            [f"from {own.category}", f"{own.share:.1%}{_dollars(own.usd)}"]
            for own in exposure.categories
        ),
        *([f"has paid {own.category}", f"yes{_dollars(own.usd)}"] for own in exposure.paid),
    ]


def _dollars(usd: str) -> str:
    return usd and f" (${Decimal(usd):,.2f})"


def print_decisions(decisions: Iterable[Decision]) -> None:
    print_table(
        [
            "decision",
            "time (UTC)",
            "transaction",
            "subject",
            "amount",
            "route",
            "probability",
            "case",
        ],
        (
            [
                d.id,
                clock(d.create_time),
                d.transaction_id,
                d.subject_id,
                _amount(d.screening),
                words(Route, d.route),
                f"{d.illicit_probability:.3f}",
                d.case_id,
            ]
            for d in decisions
        ),
    )


def print_check(decision: Decision) -> None:
    """One decision, with the route first."""
    screening = decision.screening
    paid = read_transfer(screening.transfer)
    parties = f" from {paid.sender}" * bool(paid.sender) + f" to {paid.payee}"
    route = words(Route, decision.route).upper()
    print(inert(f"{route}: {_amount(screening)}{parties}"), end="\n\n")
    print_grounds(decision)
    if not screening.advisory:
        uncertain = f"{decision.mutual_information_percentile:.0f}% of ordinary scores"
        print_table(
            ["the model", "value (push toward illicit)"],
            [
                ["illicit probability", f"{decision.illicit_probability:.1%}"],
                ["less certain than", uncertain],
                *(
                    [label(r.feature), f"{r.value:.4g} ({r.contribution:+.2f})"]
                    for r in decision.reasons
                ),
            ],
        )


def print_grounds(decision: Decision, when: str = _THEN) -> None:
    """What stood behind its route, beside the model."""
    screening, exposure = decision.screening, decision.screening.exposure
    facts = {
        "address": screening.address,
        "amount": _amount(screening),
        "rule": decision.routing.rule,
        "list": decision.routing.list,
        "causes": ", ".join(words(Cause, cause) for cause in decision.causes),
        "alerts": ", ".join(decision.routing.alerts),
        "score": "advisory, so it held nothing" * screening.advisory,
        "rests on": str(read_coverage(screening.coverage)) * screening.HasField("coverage"),
        "looks like": screening.looks_like,
        "exposure": f"{exposure.share:.1%}{_dollars(exposure.usd)}" * bool(exposure.path),
        "address's exposure": f"{exposure.address_share:.1%}" * bool(exposure.address_share),
    }
    if shown := [[name, fact] for name, fact in facts.items() if fact]:
        print_table(["grounds", when], shown + _exposure_facts(exposure))
    print_path(exposure)


def print_path(exposure: Exposure) -> None:
    """Down the page, so that whole addresses and hashes fit a terminal."""
    if not exposure.path:
        return
    lines, last = [f"{counted(exposure.hops, 'hop')} from a denied address"], ""
    for message in exposure.path:
        hop = read_transfer(message)
        lines += [f"  {hop.sender}"] * (hop.sender != last)
        lines.append(f"    | {written_amount(hop)} at {clock(message.time)} UTC")
        lines += f"    | {hop.hash}", f"  {hop.payee}"
        last = hop.payee
    print(*map(inert, lines), sep="\n", end="\n\n")


def print_late_labels(by_decision: Mapping[str, Event]) -> None:
    rows = [
        [words(Verdict, late.verdict), key, clock(late.create_time), late.actor, late.note]
        for key, late in by_decision.items()
        if late.verdict
    ]
    if rows:
        print_table(["late label", "decision", "time (UTC)", "actor", "note"], rows)


def print_overview(models: Iterable[ModelOverview]) -> None:
    for model in models:
        print_table(
            ["model", model.model],
            [
                ["open cases", f"{model.open_cases:,}"],
                ["awaiting approval", f"{model.awaiting_approval_cases:,}"],
                ["overdue", f"{model.overdue_cases:,}"],
                ["oldest opened (UTC)", clock(model.oldest_open_time) or "none"],
                ["verdicts that agree with the model", _rate(model.agreement)],
                ["automatic decisions found wrong", _rate(model.audit_errors)],
            ],
        )


def words(enum: Any, number: int) -> str:
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    if number not in enum.values():
        return f"unknown ({number})"
    return str(enum.Name(number).removeprefix(prefix).replace("_", " ").lower()) if number else ""


def number(enum: Any, name: str | None) -> Any:
    """The reverse of `words`."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return enum.Value(prefix + name.upper().replace("-", "_")) if name else 0


def clock(moment: Timestamp) -> str:
    return f"{moment.ToDatetime():%Y-%m-%d %H:%M:%S}" if moment.seconds else ""


def _amount(screening: Screening) -> str:
    if not screening.HasField("transfer"):
        return ""
    own = screening.value
    units, usd = (Decimal(text) if text else None for text in (own.units, own.usd))
    value = Value(own.symbol, units, usd) if screening.HasField("value") else None
    return written_amount(read_transfer(screening.transfer), value)


def lead(case: Case) -> Decision:
    if case.HasField("today"):
        return case.today
    return case.worst_decision if case.HasField("worst_decision") else case.decision


def _facts(case: Case) -> dict[str, str]:
    decision = lead(case)
    causes = [words(Cause, cause) for cause in decision.causes] + ["audit sample"] * case.audit
    return {
        "case": case.id,
        "transaction": case.transaction_id,
        "subject": decision.subject_id,
        "state": words(CaseState, case.state),
        "priority": words(Priority, case.priority),
        "opened (UTC)": clock(case.create_time),
        "due (UTC)": clock(case.due_time),
        "holder": case.lease.holder,
        "held until (UTC)": clock(case.lease.expire_time),
        "decision": decision.id,
        "model": f"{decision.model} {decision.model_version}",
        "route": words(Route, decision.route),
        "probability": f"{decision.illicit_probability:.3f}",
        "MI percentile": f"{decision.mutual_information_percentile:.1f}",
        "causes": ", ".join(causes),
        "verdict": words(Verdict, case.verdict),
        "reviewer": case.reviewer,
        "approver": case.approver,
        "note": case.note,
        "audit": "yes" if case.audit else "no",
        "resolved (UTC)": clock(case.resolve_time),
        "revision": str(case.revision),
        "reopener": case.reopener,
    }


def _rate(rate: Rate) -> str:
    if not rate.total:
        return "no verdicts in 30 days"
    share = f"{rate.count / rate.total:.1%} ({rate.count:,} of {rate.total:,}"
    return f"{share}; 95% interval {rate.low:.1%} to {rate.high:.1%})"

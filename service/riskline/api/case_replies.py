"""Turns the account of a case into protobuf messages."""

from riskline.api import replies
from riskline.domain.cases import Case
from riskline.domain.decisions import Decision
from riskline.review.case_account import CaseAccount
from riskline.v1 import case_pb2
from riskline.v1 import review_pb2 as pb


def led_by(case: Case, leading: Decision) -> case_pb2.Case:
    message = replies.case(case)
    if leading.score.route is not case.lead.score.route:
        message.today.CopyFrom(replies.decision(leading))
    return message


def account(found: CaseAccount) -> pb.GetCaseResponse:
    lead = found.lead
    reply = pb.GetCaseResponse(
        case=led_by(found.case, lead.leading),
        transaction=replies.transaction(found.decisions[0][1]),
        history=map(replies.event, found.history),
        why=lead.why,
        denial_outdated=bool(found.offer and found.offer.removes),
    )
    for decision, inputs in found.decisions:
        reply.decisions.add(
            decision=replies.decision(decision),
            transaction=replies.transaction(inputs),
            late_label=replies.late_label(found.late_labels.get(decision.id)),
        )
    for party, name, listing, removed in lead.hits:
        reply.hits.add(party=party, id=name, listing=replies.listing(listing), removed=removed)
    for own in lead.address.by_asset if lead.address else ():
        reply.exposures.add(symbol=own.symbol, today=replies.exposure(own.today))
    for case, tie in found.related.cases:
        reply.related.add(case=replies.case(case), subject_id=tie.subject_id, through=tie.through)
    for label, tie in found.related.late_labels:
        told = replies.late_label(label)
        reply.related.add(late_label=told, subject_id=tie.subject_id, through=tie.through)
    return reply

#!/usr/bin/env bash
# A deposit gate's steps in curl and jq. docs/integrating.md says how to run it.
set -euo pipefail
cd "$(dirname "$0")/.."

call() {
    curl --silent --show-error --fail-with-body --json @- --oauth2-bearer "${RISKLINE_API_KEY:-none}" \
        "${RISKLINE_URL:-http://127.0.0.1:8080}/riskline.v1.$1"
}

call TransferService/RecordTransfers <history.json >&2

hash=$(jq --raw-output .hash deposit.json)
decision=$(jq '{transfers: [.]}' deposit.json | call TransferService/ScoreTransfers | jq '.decisions[0]')

if [ "$(jq --raw-output .route <<<"$decision")" != ROUTE_CLEAR ]; then
    echo "held $hash for case $(jq --raw-output .caseId <<<"$decision")"
    # curl cannot listen for the webhook, so it asks.
    while
        reply=$(jq '{id}' <<<"$decision" | call ScoringService/GetDecision) || { echo "$reply" >&2; exit 1; }
        [ "$(jq --raw-output .outcome <<<"$reply")" != OUTCOME_RELEASE ]
    do sleep 1; done
fi
echo "released $hash"

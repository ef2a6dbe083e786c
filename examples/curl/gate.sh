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
    # curl cannot listen for the webhook, so it asks. Reading a case needs more than a scorer's key.
    while
        reply=$(jq '{id: .caseId}' <<<"$decision" | call ReviewService/GetCase) || exit
        [ "$(jq --raw-output '.case | .state + " " + .verdict' <<<"$reply")" != "CASE_STATE_RESOLVED VERDICT_LICIT" ]
    do sleep 1; done
fi
echo "released $hash"

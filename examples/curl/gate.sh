#!/usr/bin/env bash
# A deposit gate in curl and jq: gate.sh HASH ADDRESS. docs/integrating.md says how to run it.
set -euo pipefail
hash=$1 ours=$2

# curl retries a 429, a 503 and a time-out. With the same request id, nothing is decided twice.
call() {
    curl --silent --fail-with-body --retry 8 --json "$2" --oauth2-bearer "${RISKLINE_API_KEY:-none}" \
        "${RISKLINE_URL:-http://127.0.0.1:8080}/riskline.v1.$1" | jq --slurp last
}

asked=$(jq --null-input --arg hash "$hash" --arg id "gate-$$-$(date +%s)" '{hash: $hash, requestId: $id}')
if ! reply=$(call TransferService/CheckTransaction "$asked"); then
    echo "refused $hash: $(jq --raw-output '.message // "no answer"' <<<"$reply")"
    exit 1
fi

# A transaction may pay others too, and anyone can send a token of no value.
ids=$(jq --raw-output --arg ours "$ours" '.decisions[]
    | select((.screening.transfer.recipient | ascii_downcase) == ($ours | ascii_downcase))
    | select(.screening.value.symbol != "") | .id' <<<"$reply")
[ -n "$ids" ] || { echo "refused $hash: it pays us nothing of value"; exit 1; }

for id in $ids; do
    said=
    # curl cannot listen for webhooks, so it asks. Nor can it hear of a later reorganisation.
    while :; do
        state=$(call ScoringService/GetDecision "{\"id\": \"$id\"}" |
            jq --raw-output 'if .withdrawn then "withdrawn" else .outcome[8:] | ascii_downcase end')
        [ "$state" = "$said" ] || echo "$state $hash"
        said=$state
        [ "$state" = pending ] || break
        sleep 0.5
    done
done

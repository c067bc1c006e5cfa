#!/bin/bash
# Builds the Dockerfile and runs the demo in the image, on a Debian machine with no container engine and no
# access to an image registry. Run it as root; it needs buildah, debootstrap, iproute2 and curl.
#
#   services/image.sh [FOLDER]
#
# The base is bootstrapped into FOLDER, and used again if it is there.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
base=${1:-$scratch/base}
network=streamwatch-image-$$ # The health check has a fixed port, which may be taken on this machine.
demo=
finish() {
    [ -z "$demo" ] || { kill -- "-$demo" && wait "$demo"; } || true
    ip netns delete "$network" || true
    rm -rf --one-file-system "$scratch"
}
trap finish EXIT
ip netns add "$network"
ip -netns "$network" link set lo up
inside=(ip netns exec "$network")
buildah=(buildah --storage-driver vfs --root "$scratch/images" --runroot "$scratch/run")
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # The OCI format has no health check.

[ -d "$base" ] ||
    debootstrap --variant=minbase --include=python3-venv,python-is-python3,ca-certificates bookworm "$base"
container=$("${buildah[@]}" from scratch)
"${buildah[@]}" copy --quiet "$container" "$base" /
# So that pip trusts the package index as this machine does.
"${buildah[@]}" copy --quiet "$container" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
"${buildah[@]}" config --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
    --env PATH=/usr/sbin:/usr/bin "$container"
"${buildah[@]}" commit --quiet --rm "$container" streamwatch-base
"${buildah[@]}" bud --pull-never --build-arg BASE=localhost/streamwatch-base --tag streamwatch .

container=$("${buildah[@]}" from --pull-never streamwatch)
run=("${inside[@]}" "${buildah[@]}" run "$container" --)
user=$("${run[@]}" id -u)
[ "$user" != 0 ]
"${run[@]}" python -c "import confluent_kafka.schema_registry.avro, psycopg; open('writable', 'w')"

mapfile -t health < <("${buildah[@]}" inspect --type image \
    --format '{{range slice .Docker.Config.Healthcheck.Test 1}}{{println .}}{{end}}' streamwatch)
if "${run[@]}" "${health[@]}" 2>/dev/null; then
    echo "The health check passes before the demo runs." >&2
    exit 1
fi
setsid "${run[@]}" streamwatch demo --listen 127.0.0.1:9753 --seconds 150 &
demo=$!
for _ in $(seq 120); do
    sleep 1
    if "${inside[@]}" curl --silent 127.0.0.1:9753/metrics | grep '^streamwatch_alert_firing.*Decay"} 1$'; then
        "${run[@]}" "${health[@]}"
        echo "The demo runs in the image as user $user, is healthy, and has raised its alert."
        exit
    fi
done
echo "The demo raised no alert." >&2
exit 1

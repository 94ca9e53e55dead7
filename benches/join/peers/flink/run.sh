#!/usr/bin/env bash
# The wait click join on a local Flink mini-cluster.
#   run.sh DATA OUT csv|jsonl [flink.option=value ...]
# OUT must be new or empty. JAVA_FLAGS replaces the heap and GC flags; FLINK_LOG=INFO shows checkpoints.
# There is no Parquet: the PyPI package has neither flink-parquet nor Hadoop.
set -euo pipefail
[[ $# -ge 3 && $3 =~ ^(csv|jsonl)$ ]] || { echo "usage: $0 DATA OUT csv|jsonl [flink.option=value ...]" >&2; exit 2; }
[[ -z $(ls -A "$2" 2>/dev/null) ]] || { echo "$2 is not empty" >&2; exit 2; }
here=$(dirname "$(realpath "$0")")
lib=${FLINK_LIB:?the directory of the Flink jars}
jars=$(printf '%s:' "$lib"/flink-{dist,connector-files}-*.jar "$lib"/log4j-{api,core,slf4j-impl}-*.jar)
classes=${FLINK_CLASSES:?a directory for the compiled job}
if [[ ! $classes/WaitClickJoin.class -nt $here/WaitClickJoin.java ]]; then
    javac -proc:none -cp "${jars%:}" -d "$classes" "$here/WaitClickJoin.java"
fi
mapfile -t options <"$here/options"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# shellcheck disable=SC2086
java ${JAVA_FLAGS:--Xms4g -Xmx4g -Xmn1500m -XX:+UseParallelGC -XX:+UseTransparentHugePages} \
    --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.util=ALL-UNNAMED \
    -Djava.io.tmpdir="$work" -Dlog4j2.level="${FLINK_LOG:-ERROR}" -cp "$jars$classes" \
    WaitClickJoin "$(realpath "$1")" "$(realpath -m "$2")" "$3" \
    "${options[@]}" execution.checkpointing.interval=1s execution.checkpointing.dir="file://$work/checkpoints" \
    "${@:4}"

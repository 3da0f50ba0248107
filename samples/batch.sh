#!/bin/sh
# Takes one frame per second from every video in a folder. The inputs that failed are listed in failed.txt.
# Usage: sh batch.sh VIDEOS FRAMES
set -eu

status=0
gpuconv batch "$1" --output "$2/{name}/%06d.jpg" --fps 1 --json >report.json || status=$?
[ -s report.json ] || exit "$status" # An empty report means that the batch was refused before it started.

# If you have jq, this command prints the same list: jq -r '.failed[].input' report.json
python3 - <<'END'
import json

with open("report.json") as file:
    report = json.load(file)
with open("failed.txt", "w", errors="surrogateescape") as file:
    file.writelines(failure["input"] + "\n" for failure in report["failed"])
print(f"{report['converted']} converted, {report['skipped']} skipped, {len(report['failed'])} failed")
END
exit "$status"

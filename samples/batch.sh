#!/bin/sh
# Takes a frame a second from every video in a folder, and lists the inputs that failed in failed.txt.
# Usage: sh batch.sh VIDEOS FRAMES
set -eu

status=0
gpuconv batch "$1" --output "$2/{name}/%06d.jpg" --fps 1 --json >report.json || status=$?
[ -s report.json ] || exit "$status" # it was refused before any work

# With jq, the list is: jq -r '.failed[].input' report.json
python3 - <<'END'
import json

with open("report.json") as file:
    report = json.load(file)
with open("failed.txt", "w", errors="surrogateescape") as file:
    file.writelines(failure["input"] + "\n" for failure in report["failed"])
print(f"{report['converted']} converted, {report['skipped']} skipped, {len(report['failed'])} failed")
END
exit "$status"

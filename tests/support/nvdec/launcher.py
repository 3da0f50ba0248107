"""Runs the real FFmpeg binary with the mock driver. It is used for every run that has `-hwaccel cuda`.

So the log, the exit status and the handling of every error are FFmpeg's own. The driver's pixels come from a second
FFmpeg, which decodes the same frames in software and does not crop them.
"""

import json
import os
import subprocess
import sys

real, arguments = os.environ["NVDEC_FFMPEG"], sys.argv[1:]
with open(os.environ["NVDEC_RUNS"], "a") as runs:
    runs.write(json.dumps(arguments) + "\n")

seek = arguments[arguments.index("-seek_timestamp") :][:5] if "-seek_timestamp" in arguments else []
dropping = arguments[arguments.index("-bsf:v") :][:2] if "-bsf:v" in arguments else []
with open("/dev/stdin", "rb") as video:
    software = subprocess.Popen(
        [
            *(real, "-nostdin", "-v", "quiet", "-noauto_conversion_filters", "-reinit_filter", "0", "-threads", "1"),
            *(*seek, *dropping, "-copyts", "-apply_cropping", "none", "-noautorotate", "-i", "fd:"),
            *("-map", arguments[arguments.index("-map") + 1], "-vf", "settb=1,setpts=N", "-fps_mode", "passthrough"),
            *("-enc_time_base", "filter", "-noautoscale", "-pix_fmt", "+", "-f", "rawvideo", "pipe:1"),
        ],
        stdin=video,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
frames = software.stdout.fileno()
os.set_inheritable(frames, True)
driver = {"LD_LIBRARY_PATH": os.environ["NVDEC_DRIVER"], "NVDEC_FRAMES": str(frames)}
os.execve(real, [real, *arguments], os.environ | driver)

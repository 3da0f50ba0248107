"""Whatever FFmpeg decodes: each stored frame once, as native planes with their tags and times."""

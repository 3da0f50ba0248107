"""The sources for encoded video and images that come through a pipe, which can be read only once and only forwards."""

"""The package under real systemd, in an emulated machine: see docs/testing.md."""

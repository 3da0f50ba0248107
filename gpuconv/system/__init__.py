"""Child processes, locks, atomic files and the machine's resources. All that is particular to Linux is here."""

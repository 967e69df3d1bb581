"""The version of everyrun, which every run records."""

VERSION = "0.1.0"

#!/bin/sh
exec python3 report.py "$@"

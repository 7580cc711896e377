"""The console, in Chromium, against `segue serve`. It is a package so that its tests can share one browser."""

"""What every other package needs: errors and findings, files, progress, extras and the setup."""

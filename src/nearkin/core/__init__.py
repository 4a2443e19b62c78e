"""What every package needs: errors, progress, display, threads and atomic writes."""

"""What every stage needs: errors, progress, threads, safe writes and notebook display."""

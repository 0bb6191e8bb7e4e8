"""What every decoder shares: settings, chunks of lines, batches and devices."""

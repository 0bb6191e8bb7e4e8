"""`gpu_check`: train, decode and time on a device, with the CPU and the stock command as judges."""

import cv2
import torch

from .command import main

torch.set_num_threads(1)
cv2.setNumThreads(1)
torch.set_flush_denormal(True)  # Adam's averages for idle units decay into numbers that processors are slow on
main()

"""What makes training patches vary: other scanners, other tumours, missing sequences."""

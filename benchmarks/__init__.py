"""What measures the manual's figures. Run the modules from the project's folder, on an otherwise idle machine."""

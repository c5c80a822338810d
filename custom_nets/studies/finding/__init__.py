"""From what a user points at to studies: file names, folder trees and CSV lists."""

"""From a head as it was scanned to a co-registered, skull-stripped scan."""

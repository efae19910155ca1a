"""From a delivery of usage to the rollups that figures are read from."""

"""The contracts everything else is built on: spaces, environments, policies, devices."""

"""The campus end of the VPN."""

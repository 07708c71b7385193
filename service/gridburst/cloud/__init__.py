"""The adapters to AWS: EC2, its prices and the account."""

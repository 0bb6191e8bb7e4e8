"""Running members and jobs: workers, clusters, failures and saved candidates."""

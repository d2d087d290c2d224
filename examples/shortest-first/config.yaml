# For trying the policy out. Once its package is installed, this is not needed.
apiVersion: moorage.dev/v1
kind: Configuration
policyModules: [shortest_first.py]

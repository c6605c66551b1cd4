"""Every public call, through every container and source that it takes, beside its fastest peer."""

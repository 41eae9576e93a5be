"""What all routes and pages share: dependencies, middleware, forms, templates and assets."""

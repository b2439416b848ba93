mod arrays;
mod plans;
mod reductions;

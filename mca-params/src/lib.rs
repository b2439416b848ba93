//! Every rucx parameter, declared once.

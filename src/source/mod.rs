//! Bytes to chunks of whole lines, and where to resume.

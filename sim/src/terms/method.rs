//! The HTTP methods that a request can have.

use super::named;

named! {
    /// An HTTP method.
    pub enum Method {
        /// `POST`, which every server takes.
        Post = "POST",
        /// `PATCH`.
        Patch = "PATCH",
        /// `PUT`.
        Put = "PUT",
        /// `DELETE`.
        Delete = "DELETE",
        /// `GET`.
        Get = "GET",
    }
}

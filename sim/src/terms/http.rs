//! The HTTP methods and content codings that a request can name.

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

named! {
    /// What a client asks for in `Accept-Encoding`.
    pub enum Encoding {
        /// No compression.
        Identity = "identity",
        /// gzip, which the harness then decodes.
        Gzip = "gzip",
    }
}

//! Showing that one knows a secret without sending it, by BLAKE3's keyed hash.
//!
//! Each use has a label of its own, so that nothing made for one step or side passes for another.

use super::random;
use crate::types::error::Error;

/// Makes an exchange unlike every other.
pub(crate) type Nonce = [u8; 16];
pub(crate) type Proof = [u8; blake3::OUT_LEN];

pub(crate) fn nonce() -> Result<Nonce, Error> {
    random()
}

#[derive(Clone)]
pub(crate) struct Secret([u8; blake3::KEY_LEN]);

impl Secret {
    /// Whoever has seen a proof can test guesses at `bytes`, so they must be hard to guess.
    pub fn new(bytes: &[u8]) -> Self {
        Self(blake3::derive_key("rucx proof of a shared secret", bytes))
    }

    fn hash(&self, purpose: &str, label: &str, parts: &[&[u8]]) -> blake3::Hasher {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        // The lengths keep bytes from moving between parts.
        for part in [purpose.as_bytes(), label.as_bytes()].iter().chain(parts) {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        hasher
    }

    pub fn prove(&self, label: &str, parts: &[&[u8]]) -> Proof {
        self.hash("proof", label, parts).finalize().into()
    }

    /// The time that it takes does not tell how many bytes were right.
    pub fn verifies(&self, proof: &[u8], label: &str, parts: &[&[u8]]) -> bool {
        self.hash("proof", label, parts).finalize() == *proof
    }

    /// Hides `bytes` from whoever lacks the secret, or uncovers them again. `parts` must hold a
    /// fresh nonce of the sender's. Masked bytes can still be altered, so a proof must cover them.
    pub fn mask(&self, bytes: &mut [u8], label: &str, parts: &[&[u8]]) {
        let mut stream = self.hash("mask", label, parts).finalize_xof();
        let mut pad = [0; blake3::BLOCK_LEN];
        for block in bytes.chunks_mut(pad.len()) {
            stream.fill(&mut pad);
            block
                .iter_mut()
                .zip(pad)
                .for_each(|(byte, pad)| *byte ^= pad);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_its_own_secret_label_and_parts_only() {
        let secret = Secret::new(b"one");
        let proof = secret.prove("caller", &[b"ab", b"c"]);
        assert!(secret.verifies(&proof, "caller", &[b"ab", b"c"]));
        assert!(!Secret::new(b"two").verifies(&proof, "caller", &[b"ab", b"c"]));
        assert!(!secret.verifies(&proof, "callee", &[b"ab", b"c"]));
        assert!(!secret.verifies(&proof, "caller", &[b"a", b"bc"]));
        assert!(!secret.verifies(&proof[..31], "caller", &[b"ab", b"c"]));
    }

    #[test]
    fn a_mask_comes_off_and_never_repeats() {
        let secret = Secret::new(b"one");
        let masked = |nonce: &[u8]| {
            let mut bytes = [0; 200];
            secret.mask(&mut bytes, "address", &[nonce]);
            bytes
        };
        let mut bytes = masked(b"1");
        assert_ne!(bytes, masked(b"2"));
        assert_ne!(bytes[..64], bytes[64..128]);
        assert_ne!(bytes[..32], secret.prove("address", &[b"1"]));
        secret.mask(&mut bytes, "address", &[b"1"]);
        assert_eq!(bytes, [0; 200]);
    }
}

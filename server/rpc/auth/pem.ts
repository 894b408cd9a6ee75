import { createPrivateKey, X509Certificate } from "node:crypto";
import { invalid } from "../../../core/errors.js";
import { readSecretFile, type SecretFile } from "./secret-file.js";

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*(?:-----END CERTIFICATE-----)?/g;

/** Node would skip what it cannot read in a CA file, and then trust nobody without saying why. */
export function readCertificates(file: SecretFile): string {
  return readSecretFile(file, (text) => {
    const blocks = text.match(CERTIFICATE);
    if (!blocks) throw new Error('holds no certificate; give a PEM file, with "BEGIN CERTIFICATE"');
    try {
      return blocks.map((block) => new X509Certificate(block).toString()).join("");
    } catch {
      throw new Error("holds a damaged certificate; copy the whole PEM file again");
    }
  });
}

/** A certificate chain and the private key that belongs to it, as PEM. */
export function readKeyPair(certFile: SecretFile, keyFile: SecretFile): { cert: string; key: string } {
  const cert = readCertificates(certFile);
  const key = readSecretFile(keyFile, (text) => {
    if (/^(?:-----BEGIN |Proc-Type: 4,)ENCRYPTED/m.test(text)) throw new Error("has a passphrase; remove it");
    try {
      return createPrivateKey(text);
    } catch {
      throw new Error('holds no private key; give a PEM file, with "PRIVATE KEY"');
    }
  });
  if (!new X509Certificate(cert).checkPrivateKey(key)) {
    throw invalid(
      `${keyFile.field}: is not the key of the first certificate in ${certFile.field}; give a matching pair`,
    );
  }
  return { cert, key: key.export({ type: "pkcs8", format: "pem" }).toString() };
}

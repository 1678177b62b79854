const BODY = Symbol('A2A gRPC message');

interface Carrier {
  [BODY]: WithheldBody;
}

/** One pair for all calls: a closure would keep each finished call alive (benchmark: send/grpc). */
const ACCESSORS: PropertyDescriptor = {
  enumerable: true,
  configurable: true,
  get(this: Carrier) {
    return this[BODY].read();
  },
  set(this: Carrier, value: unknown) {
    this[BODY].give(value);
  },
};

/** Makes a request's `body` throw when it is read, until it has been set. */
export class WithheldBody {
  /** Whether it has thrown. */
  wasWanted = false;
  private given: { value: unknown } | undefined;

  constructor(request: object) {
    (request as Carrier)[BODY] = this;
    Object.defineProperty(request, 'body', ACCESSORS);
  }

  read(): unknown {
    if (this.given) return this.given.value;
    this.wasWanted = true;
    throw new Error('The message of this gRPC call has not been read yet');
  }

  give(value: unknown): void {
    this.given = { value };
  }
}

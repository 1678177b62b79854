export { GrpcTransport, type GrpcTransportOptions } from '../transports/grpc/grpc-transport.js';
